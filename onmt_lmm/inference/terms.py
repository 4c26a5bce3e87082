"""Making a translation use a lemma, in the form that the model chooses.

A sentence is first translated freely. Where that lacks a term, it is searched again with a form of
the lemma in the place of the model's own word for it. If attention shows no such word, each of the
words that attended most to the term's source is tried.

The words after a term are chosen anew, which takes a search for each term. So a long sentence, or
one that lacks many terms, gets them all in one search that keeps its other words.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from typing import Callable, NamedTuple

import numpy as np
import torch

from onmt_lmm.inference.forms import Forms
from onmt_lmm.inference.sentences import has_words
from onmt_lmm.search.goals import Goal, Hypothesis, OneOf
from onmt_lmm.text.capitals import Capitals
from onmt_lmm.text.inventory import UNKNOWN, Inventory, Spelling
from onmt_lmm.text.letters import folded
from onmt_lmm.text.words import Word

_OWN_WORD = 0.5  # A word that pays a term more of its attention than this translates it.
_PLACES = 3  # that are tried for a term
_ALIGNMENT = 2.0  # the weight of the log of a place's attention, beside a log-probability
_LEAST_ATTENTION = 0.02  # A word may attend only to what gives it its ending.
_ADDED_WORD = 3.0  # the cost of each word that a translation gains: a term should replace one
_ROUNDS = 3  # of searching again. The last puts in every term that is still missing.
_LONG = 100  # words
_SHORTEST_COPY = 5  # A shorter word that is no name may be one of both languages: hat, war.
_TELLING = 5  # With so many of a lemma's first letters, a word needs no attention to show it.

# Searches some sentences of a batch, each for its own goal.
Searcher = Callable[[Sequence[int], Sequence[Goal]], list[list[Hypothesis]]]


class Term(NamedTuple):
    positions: slice  # of the source
    lemma: Sequence[Word]
    forms: Forms
    source: str = ""  # its text there


def _is_word(token: str) -> bool:
    """Whether it is more than punctuation or a tag. A number counts."""
    return token[:1].isdigit() or has_words(token)


class _Reading:
    """A translation's words, and which of them serve each term."""

    def __init__(self, found: Hypothesis, terms: Sequence[Term], inventory: Inventory) -> None:
        self.found, self._terms = found, terms
        self.words = ["".join(w.text for w in inventory.read(word)) for word in found.words]
        self._folded = [*map(folded, self.words)]
        attention = torch.stack([*found.attention]).numpy()  # (words + 1, positions)
        self.paid = [attention[:, term.positions].sum(1) for term in terms]
        # A copy of the term is the model's own word for it, wherever that attended: Tom, Tom'un.
        stems = np.array([*(re.split("['’]", word)[0] for word in self._folded), ""])
        for term, paid in zip(terms, self.paid):
            if len(term.source) >= _SHORTEST_COPY or term.source[:1].isupper():
                paid[stems == folded(term.source)] += 2
        self.used: set[int] = set()
        # Each word serves one term, and the terms that it attends to have the first claim.
        unseen = [n for n in range(len(terms)) if not self._claim(n, self._attending(n))]
        anywhere = cache(self._telling_places)
        self.missing = [
            n for n in unseen if not self._claim(n, anywhere((*terms[n].lemma,), terms[n].forms))
        ]

    def ranked(self, term: int, places: range) -> list[int]:
        """The few places that attend most to a term, and of those first the ones that are free."""
        paid = self.paid[term].copy()
        paid[[*self.used]] -= 4  # more than any word pays
        order = np.argsort(-paid[places.start : places.stop], kind="stable")
        return [places[index] for index in order[:_PLACES]]

    def _attending(self, term: int) -> list[int]:
        """Where the lemma would start if any of its words attended most."""
        size = len(self._terms[term].lemma)
        return [at - n for at in self.ranked(term, range(len(self.words))) for n in range(size)]

    def _telling_places(self, lemma: Sequence[Word], forms: Forms) -> list[int]:
        regular, start = forms.folded(lemma[0].text), folded(lemma[0].text)[:_TELLING]
        return [
            place
            for place, word in enumerate(self._folded)
            if word in regular or (len(start) == _TELLING and word.startswith(start))
        ]

    def _claim(self, number: int, starts: Iterable[int]) -> bool:
        term = self._terms[number]
        for start in starts:
            places = range(start, start + len(term.lemma))
            free = start >= 0 and places.stop <= len(self.words) and self.used.isdisjoint(places)
            if free and all(self._is_form(at, w.text, term) for at, w in zip(places, term.lemma)):
                self.used.update(places)
                return True
        return False

    def _is_form(self, place: int, lemma: str, term: Term) -> bool:
        """A word that was merely copied from the source is none: London for Londra."""
        word = self._folded[place]
        if word in term.forms.folded(lemma):
            return True
        copied = word in folded(term.source).split()
        return not copied and term.forms.plausible(self.words[place], lemma)


class _Trial(NamedTuple):
    goal: Goal
    settled: int  # the words up to the term's last
    merit: float = 0.0  # of the place
    relapses: Callable[[Hypothesis], bool] = lambda found: False  # into the word that was replaced


class _Sentence:
    def __init__(
        self, found: list[Hypothesis], terms: Sequence[Term], goal: Goal, inventory: Inventory
    ) -> None:
        self._terms, self._goal, self._inventory = terms, goal, inventory
        self._settled = len(goal.start)  # the words that the search for one term may not change
        self._one_of = cache(self._spellings)
        self._found, self._best = found, self._read(found[0])

    def _read(self, found: Hypothesis) -> _Reading:
        return _Reading(found, self._terms, self._inventory)

    def _free(self, first: int) -> range:
        """The places from one on. No term follows the last mark."""
        words = self._best.words
        closed = len(words) > first and not _is_word(words[-1])
        return range(first, len(words) + (not closed))

    def trials(self, rounds: int) -> list[_Trial]:
        """The searches to try for the terms that are missing, with so many rounds left."""
        best, free = self._best, self._free(self._settled)
        if not best.missing:
            return []
        if not free or rounds == 1 or len(best.missing) > rounds or len(best.words) > _LONG:
            return self._all_at_once()
        term = min(best.missing, key=lambda n: best.paid[n][free.start : free.stop].argmax())
        ranked = best.ranked(term, free)
        if self._may_replace(ranked[0]) and best.paid[term][ranked[0]] > _OWN_WORD:
            return self._replacing(term, ranked[0])
        merits = _ALIGNMENT * np.log(best.paid[term][ranked] + _LEAST_ATTENTION)
        return [self._trial(term, at)._replace(merit=merit) for at, merit in zip(ranked, merits)]

    def _may_replace(self, place: int) -> bool:
        words = self._best.words
        return place < len(words) and place not in self._best.used and _is_word(words[place])

    def _trial(self, term: int, place: int) -> _Trial:
        start: list[Spelling | OneOf] = [*self._best.found.words[:place]]
        start += self._choices(term, place)
        return _Trial(self._goal._replace(start=start), len(start))

    def _replacing(self, term: int, place: int) -> list[_Trial]:
        """The rest is chosen anew or, in case the model then adds its own word again, kept.

        No other place competes: the surer the model is of its word, the cheaper they would look.
        """
        anew, best = self._trial(term, place), self._best
        own = self._terms[term].forms.folded(best.words[place])

        def renderings(some: _Reading, start: int) -> int:
            later = [*zip(some.words, some.paid[term])][start:]
            return sum(folded(word) in own or paid > _OWN_WORD for word, paid in later)

        def relapses(found: Hypothesis) -> bool:
            return renderings(self._read(found), anew.settled) > renderings(best, place + 1)

        kept = anew.goal._replace(start=[*anew.goal.start, *best.found.words[place + 1 :]])
        return [anew._replace(relapses=relapses), anew._replace(goal=kept)]

    def _all_at_once(self) -> list[_Trial]:
        """Each term replaces the free word that attends to it most. With none, it is added."""
        best, free = self._best, self._free(len(self._goal.start))
        added: dict[int, list[OneOf]] = defaultdict(list)
        # The terms that are surest of their word choose first.
        for term in sorted(best.missing, key=lambda n: -best.paid[n].max()) if free else ():
            ranked = best.ranked(term, free)
            own = (at for at in ranked if at not in added and self._may_replace(at))
            place = next(own, ranked[0])
            added[place] += self._choices(term, place)
        start: list[Spelling | OneOf] = []
        for place in range(len(best.words) + 1):
            replaced = place in added and self._may_replace(place)
            start += chain(added.get(place, ()), best.found.words[place : place + (not replaced)])
        return [_Trial(self._goal._replace(start=start), len(start))] if added else []

    def _choices(self, term: int, place: int) -> list[OneOf]:
        words, (_, lemma, forms, _) = self._best.words, self._terms[term]
        first = next((at for at, word in enumerate(words) if _is_word(word)), len(words))
        capital = place <= first < len(words) and words[first][0].istitle()
        return [self._one_of(word, forms, capital and not n) for n, word in enumerate(lemma)]

    def _spellings(self, lemma: Word, forms: Forms, capital: bool) -> OneOf:
        texts = forms.regular(lemma.text)
        if capital:  # The model decides between I and İ.
            writers = Capitals(), Capitals(dotted_i=True)
            texts = {each.capitalised(text) for text in texts for each in writers}
        spelled = (self._inventory.spell(lemma._replace(text=text)) for text in sorted(texts))
        return OneOf(each for each in spelled if UNKNOWN not in each)

    def take_best(self, results: Sequence[tuple[_Trial, list[Hypothesis]]]) -> None:
        def rank(result: tuple[_Trial, list[Hypothesis]]) -> tuple[bool, float]:
            trial, (found, *_) = result
            added = max(0, len(found.words) - len(self._best.words))
            return not trial.relapses(found), found.log_prob + trial.merit - _ADDED_WORD * added

        trial, self._found = max(results, key=rank)
        self._best, self._settled = self._read(self._found[0]), trial.settled

    def result(self) -> list[Hypothesis]:
        """The best translation, and the others that lack no more terms than it does."""
        first, *others = self._found
        lacking = len(self._best.missing)
        return [first, *(each for each in others if len(self._read(each).missing) <= lacking)]


def search_with_terms(
    search: Searcher,
    free: Sequence[list[Hypothesis]],
    goals: Sequence[Goal],
    terms: Sequence[Sequence[Term]],
    inventories: Sequence[Inventory],
) -> list[list[Hypothesis]]:
    """Puts the terms into free translations. Those and `search` have to keep the attention."""
    sentences = {
        number: _Sentence(found, own, goal, inventory)
        for number, (found, own, goal, inventory) in enumerate(zip(free, terms, goals, inventories))
        if own and found
    }
    for rounds in range(_ROUNDS, 0, -1):
        trials = [(n, trial) for n, each in sentences.items() for trial in each.trials(rounds)]
        if not trials:
            break
        results = defaultdict(list)
        found = search([number for number, _ in trials], [trial.goal for _, trial in trials])
        for (number, trial), result in zip(trials, found):
            if result:
                results[number].append((trial, result))
        for number, own in results.items():
            sentences[number].take_best(own)
    return [sentences[n].result() if n in sentences else each for n, each in enumerate(free)]
