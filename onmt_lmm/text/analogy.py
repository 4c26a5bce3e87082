"""The forms that a table lacks, from those of its lemmas that end most alike."""

from __future__ import annotations

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from functools import cache, cached_property, lru_cache
from heapq import nlargest
from itertools import islice, starmap
from typing import NamedTuple

from onmt_lmm.text.alternations import Alternations, Example
from onmt_lmm.text.form_table import FormTable
from onmt_lmm.text.letters import is_vowel, shared_start
from onmt_lmm.text.tags import Tags

_NEIGHBOURS = 100  # on each side of a lemma, in a cell's reverse dictionary
_REMEMBERED = 1 << 16
_SAMPLED_CELLS, _SAMPLED_LEMMAS = 300, 100  # that show how letters alternate
_UNFITTED, _CHANGED_STEM = 0.3, 0.05  # the support of those variants of a change, beside its own
# How much more another lemma counts, in nats, for each thing that it has in common with this one.
_LETTER, _MOST_LETTERS = 1.5, 6  # each of their last letters
_VOWEL = 3.0  # the last vowel before the change, which harmony follows
_EDGE = 3.0  # that the letter before the change is a vowel, or is none
_SYLLABLES = 1.0  # that the stem has one syllable, or has more
_INHERENT = 3.0  # gender and the like
_CELL, _MOST_CELLS = 2.0, 3  # each cell in which both change alike, less each in which they do not


class Change(NamedTuple):
    """What makes a form of a lemma: some letters at each end give way to others."""

    old_start: str
    new_start: str
    old_end: str
    new_end: str

    def stem(self, lemma: str) -> str:
        """What it keeps of the lemma, which is nothing if it does not fit."""
        fits = lemma.startswith(self.old_start) and lemma.endswith(self.old_end)
        return lemma[len(self.old_start) : len(lemma) - len(self.old_end)] if fits else ""

    def __call__(self, lemma: str) -> str:
        return self.new_start + self.stem(lemma) + self.new_end


@lru_cache(_REMEMBERED)
def change_of(lemma: str, form: str) -> Change:
    at, to, size = 0, 0, shared_start(lemma, form)
    if 2 * size < len(lemma):
        inner = SequenceMatcher(None, lemma, form).find_longest_match()
        at, to, size = inner if inner.size > size + 1 else (at, to, size)
    return Change(lemma[:at], form[:to], lemma[at + size :], form[to + size :])


@lru_cache(_REMEMBERED)
def _sound(stem: str) -> tuple[str, bool, bool]:
    vowels = [*filter(is_vowel, stem.lower())]
    return "".join(vowels[-1:]), stem[-1:] in vowels, len(vowels) > 1


class Analogy:
    def __init__(self, table: FormTable) -> None:
        self._table, self._reversed = table, cache(self._reverse_dictionary)
        self._cells = lru_cache(_REMEMBERED)(lambda lemma: dict(table.paradigm(lemma)[::-1]))

    def _reverse_dictionary(self, cell: Tags) -> list[str]:
        return sorted(lemma[::-1] for lemma in self._table.cells[cell])

    def forms(self, lemma: str, cells: Iterable[Tags], most: int) -> dict[str, float]:
        """The lemma's likeliest forms in one of these cells, best first, each with its support."""
        votes: dict[Change, float] = defaultdict(float)
        kinds = {*map(self._table.inherent, self._cells(lemma))}
        for cell in cells:
            others, akin = self._reversed(cell), self._table.inherent(cell) in kinds
            at = bisect(others, lemma[::-1])
            for backward in others[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS]:
                other = backward[::-1]
                change = change_of(other, self._cells(other)[cell])
                if change.stem(lemma):
                    likeness = self._likeness(lemma, other, change) + _INHERENT * akin
                    votes[change] += math.exp(likeness)
        varied: dict[str, float] = defaultdict(float)
        for change, support in votes.items():
            for variant, share in self._variants(change, change.stem(lemma)):
                varied[variant(lemma)] += share * support
        return dict(nlargest(most, varied.items(), key=lambda each: each[1]))

    def _variants(self, change: Change, stem: str) -> Iterator[tuple[Change, float]]:
        yield change, _UNFITTED
        ending = self._alternations.fitted(change.new_end, stem)
        yield change._replace(new_end=ending), 1.0
        if is_vowel(ending[:1]) and (final := self._alternations.before_vowel(stem[-1])):
            changed = change._replace(old_end=stem[-1] + change.old_end, new_end=final + ending)
            yield from [(changed, _CHANGED_STEM)] * (len(stem) > 1)

    @cached_property
    def _alternations(self) -> Alternations:
        def examples(cell: Tags, lemmas: list[str]) -> Iterator[Example]:
            for lemma in lemmas[:: 1 + len(lemmas) // _SAMPLED_LEMMAS]:
                change = change_of(lemma, self._cells(lemma)[cell])
                yield change.stem(lemma), change.old_end, change.new_end

        return Alternations(starmap(examples, islice(self._table.cells.items(), _SAMPLED_CELLS)))

    def _likeness(self, lemma: str, other: str, change: Change) -> float:
        letters = min(shared_start(lemma[::-1], other[::-1]), _MOST_LETTERS)
        sounds = zip((_VOWEL, _EDGE, _SYLLABLES), *(_sound(change.stem(w)) for w in (lemma, other)))
        ours, theirs = self._cells(lemma), self._cells(other)
        alike = sum(
            1 if change_of(lemma, ours[cell]) == change_of(other, theirs[cell]) else -1
            for cell in ours.keys() & theirs.keys()
            if ours[cell] != lemma or theirs[cell] != other
        )
        cells = _CELL * max(-_MOST_CELLS, min(alike, _MOST_CELLS))
        return _LETTER * letters + sum(weight for weight, a, b in sounds if a == b) + cells

    def gaps(self, lemma: str, most: int) -> list[Tags]:
        """The commonest cells that lemmas of its kind have and it lacks."""
        own, table = self._cells(lemma), self._table
        kinds = {*map(table.inherent, own)} or self._likely_kinds(lemma)
        shared = (cell for cell, lemmas in table.cells.items() if len(lemmas) > 1)
        return [cell for cell in shared if cell not in own and table.inherent(cell) in kinds][:most]

    def _likely_kinds(self, lemma: str) -> set[frozenset[str]]:
        """The part of speech and inherent tags of the lemmas that end most like it."""
        votes: dict[frozenset[str], float] = defaultdict(float)
        at = bisect(self._every, lemma[::-1])
        for backward in self._every[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS]:
            letters = min(shared_start(lemma[::-1], backward), _MOST_LETTERS)
            for kind in {*map(self._table.inherent, self._cells(backward[::-1]))}:
                votes[kind] += math.exp(_LETTER * letters)
        return {kind for kind, vote in votes.items() if 2 * vote > max(votes.values())}

    @cached_property
    def _every(self) -> list[str]:
        return sorted({row.lemma[::-1] for row in self._table.rows()})
