"""Making a translation use a lemma, in the form that the model chooses.

A sentence is first translated freely. Where that lacks a term, it is searched again with a form of
the lemma in the place of the model's own word for it. If attention shows no such word, each of the
words that attended most to the term's source is tried.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Callable, NamedTuple

from onmt_lmm.inference.glossary import Forms
from onmt_lmm.search.character_beam import OneOf
from onmt_lmm.search.word_beam import Goal, Hypothesis
from onmt_lmm.text.inventory import UNKNOWN, Inventory, Spelling
from onmt_lmm.text.letters import folded
from onmt_lmm.text.words import Word

_OWN_WORD = 0.5  # A word that pays a term more of its attention than this translates it.
_PLACES = 3  # that are tried for a term
_ALIGNMENT = 2.0  # the weight of the log of a place's attention, beside a log-probability
_LEAST_ATTENTION = 0.02  # A word may attend only to what gives it its ending.
_ADDED_WORD = 3.0  # the cost of each word that a translation gains: a term should replace one

# Searches some sentences of a batch, each for its own goal.
Searcher = Callable[[Sequence[int], Sequence[Goal]], list[list[Hypothesis]]]


class Term(NamedTuple):
    positions: slice  # of the source
    lemma: Sequence[Word]
    forms: Forms


def _has_word(tokens: Sequence[str]) -> bool:
    """Whether any is more than punctuation. A number counts."""
    return any(map(str.isalnum, "".join(tokens)))


class _Trial(NamedTuple):
    goal: Goal
    settled: int  # the words up to the term's last
    merit: float = 0.0  # of the place
    relapses: Callable[[Hypothesis], bool] = lambda found: False  # into the word that was replaced


class _Sentence:
    def __init__(self, terms: Sequence[Term], goal: Goal, inventory: Inventory) -> None:
        self._terms, self._goal, self._inventory = terms, goal, inventory
        self._forms = {w.text: t.forms(w.text) for t in terms for w in t.lemma}
        self._folded = {lemma: {*map(folded, forms)} for lemma, forms in self._forms.items()}
        self.settled = len(goal.start)  # the words that no later search may change
        self.placed: list[Term] = []

    def _words(self, found: Hypothesis) -> list[str]:
        return ["".join(w.text for w in self._inventory.read(word)) for word in found.words]

    def _paid(self, found: Hypothesis, term: Term) -> list[float]:
        return [weights[term.positions].sum().item() for weights in found.attention]

    def uses(self, found: Hypothesis) -> list[int | None]:
        """The place of each term in a translation. Each word serves one term."""
        words = self._words(found)
        places: list[int | None] = []
        for term in self._terms:
            paid = self._paid(found, term)
            order = sorted(range(len(words) - len(term.lemma) + 1), key=lambda at: -paid[at])
            fitting = (
                place
                for rank, place in enumerate(order)
                if place not in places
                and all(
                    folded(word) in self._folded[lemma.text]
                    or (rank < _PLACES and term.forms.is_irregular(word, lemma.text))
                    for word, lemma in zip(words[place:], term.lemma)
                )
            )
            places.append(next(fitting, None))
        return places

    def trials(self, found: Hypothesis) -> list[_Trial]:
        """The searches to try for the earliest term that is missing."""
        uses, words = self.uses(found), self._words(found)
        closed = len(words) > self.settled and not _has_word(words[-1:])
        free = range(self.settled, len(words) + (not closed))  # No term follows the last mark.
        missing = [t for t, use in zip(self._terms, uses) if use is None and t not in self.placed]
        if not (missing and free):
            return []
        paid = [self._paid(found, term) for term in missing]
        weights, term = min(zip(paid, missing), key=lambda each: max(free, key=each[0].__getitem__))
        self.placed.append(term)
        ranked = sorted(free, key=lambda place: (place in uses, -weights[place]))[:_PLACES]
        place = ranked[0]
        if weights[place] > _OWN_WORD and _has_word(words[place : place + 1]) and place not in uses:
            return self._replacing(term, found, place)
        return [
            self._trial(term, found, at)._replace(
                merit=_ALIGNMENT * math.log(weights[at] + _LEAST_ATTENTION)
            )
            for at in ranked
        ]

    def _trial(self, term: Term, found: Hypothesis, place: int) -> _Trial:
        start: list[Spelling | OneOf] = [*found.words[:place], *self._choices(term, found, place)]
        return _Trial(self._goal._replace(start=start), len(start))

    def _replacing(self, term: Term, found: Hypothesis, place: int) -> list[_Trial]:
        """The rest is chosen anew or, in case the model then adds its own word again, kept.

        No other place competes: the surer the model is of its word, the cheaper they would look.
        """
        anew = self._trial(term, found, place)
        own = {*map(folded, term.forms(self._words(found)[place]))}

        def renderings(some: Hypothesis, start: int) -> int:
            later = [*zip(self._words(some), self._paid(some, term))][start:]
            return sum(folded(word) in own or paid > _OWN_WORD for word, paid in later)

        before = renderings(found, place + 1)
        kept = anew.goal._replace(start=[*anew.goal.start, *found.words[place + 1 :]])
        return [
            anew._replace(relapses=lambda some: renderings(some, anew.settled) > before),
            anew._replace(goal=kept),
        ]

    def _choices(self, term: Term, found: Hypothesis, place: int) -> list[OneOf]:
        choices: list[OneOf] = []
        first = not _has_word(self._words(found)[:place])
        for lemma in term.lemma:
            forms = self._forms[lemma.text]
            if first and not choices:  # The model decides whether a sentence has a capital.
                initials = {lemma.text[0].upper(), "İ" if lemma.text[0] == "i" else lemma.text[0]}
                forms = forms | {initial + form[1:] for form in forms for initial in initials}
            spelled = (self._inventory.spell(lemma._replace(text=form)) for form in forms)
            choices.append(OneOf(each for each in spelled if UNKNOWN not in each))
        return choices


def search_with_terms(
    search: Searcher,
    free: Sequence[list[Hypothesis]],
    goals: Sequence[Goal],
    terms: Sequence[Sequence[Term]],
    inventories: Sequence[Inventory],
) -> list[list[Hypothesis]]:
    """Puts the terms into free translations. Those and `search` have to keep the attention."""
    found = [*free]
    sentences = [*map(_Sentence, terms, goals, inventories)]
    while trials := [(n, t) for n, s in enumerate(sentences) for t in s.trials(found[n][0])]:
        results = search([n for n, _ in trials], [trial.goal for _, trial in trials])
        best: dict[int, tuple[bool, float]] = {}
        lengths = [len(each[0].words) for each in found]
        for (number, trial), result in zip(trials, results):
            if not result:
                continue
            added = max(0, len(result[0].words) - lengths[number])
            total = result[0].log_prob + trial.merit - _ADDED_WORD * added
            rank = not trial.relapses(result[0]), total
            if rank > best.get(number, (False, -math.inf)):
                best[number], found[number] = rank, result
                sentences[number].settled = trial.settled
    lacking = [[s.uses(each).count(None) for each in some] for s, some in zip(sentences, found)]
    return [[h for h, n in zip(some, own) if n <= own[0]] for some, own in zip(found, lacking)]
