"""Making a translation use a lemma, in the form that the model chooses.

A sentence is first translated freely. Where that lacks a term, it is searched again from each of
the words that attended most to the term's source, with a form of the lemma in that word's place.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Callable, NamedTuple

from onmt_lmm.inference.glossary import Forms, folded
from onmt_lmm.search.character_beam import OneOf
from onmt_lmm.search.word_beam import Goal, Hypothesis
from onmt_lmm.text.inventory import UNKNOWN, Inventory
from onmt_lmm.text.words import Word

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

    def trials(self, found: Hypothesis) -> list[tuple[Goal, float]]:
        """For the earliest term that is missing: the goals to try, each with its place's merit."""
        uses, words = self.uses(found), self._words(found)
        closed = len(words) > self.settled and not any(map(str.isalnum, words[-1]))
        free = range(self.settled, len(words) + (not closed))  # No term follows the last mark.
        missing = [t for t, use in zip(self._terms, uses) if use is None and t not in self.placed]
        if not (missing and free):
            return []
        paid = [self._paid(found, term) for term in missing]
        weights, term = min(zip(paid, missing), key=lambda each: max(free, key=each[0].__getitem__))
        self.placed.append(term)
        ranked = sorted(free, key=lambda place: (place in uses, -weights[place]))[:_PLACES]
        return [
            (
                self._goal._replace(start=(*found.words[:at], *self._choices(term, found, at))),
                _ALIGNMENT * math.log(weights[at] + _LEAST_ATTENTION),
            )
            for at in ranked
        ]

    def _choices(self, term: Term, found: Hypothesis, place: int) -> list[OneOf]:
        choices: list[OneOf] = []
        first = not any(map(str.isalnum, "".join(self._words(found)[:place])))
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
    while trials := [(n, *t) for n, s in enumerate(sentences) for t in s.trials(found[n][0])]:
        numbers, tried, merits = zip(*trials)
        best: dict[int, float] = {}
        lengths = [len(each[0].words) for each in found]
        for number, goal, merit, result in zip(numbers, tried, merits, search(numbers, tried)):
            if not result:
                continue
            added = max(0, len(result[0].words) - lengths[number])
            total = result[0].log_prob + merit - _ADDED_WORD * added
            if total > best.get(number, -math.inf):
                best[number], found[number] = total, result
                sentences[number].settled = len(goal.start)
    lacking = [[s.uses(each).count(None) for each in some] for s, some in zip(sentences, found)]
    return [[h for h, n in zip(some, own) if n <= own[0]] for some, own in zip(found, lacking)]
