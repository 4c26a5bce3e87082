"""Source terms with their target lemmas, and the forms that a lemma may take."""

from __future__ import annotations

import csv
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import PathLike, clean, raw_lines
from onmt_lmm.text.letters import folded
from onmt_lmm.text.paradigms import Analysis, Paradigms, inflected
from onmt_lmm.text.words import Word, lower_initial, split_words, with_initial_of

_ANY_ENDING = "*"
_SHORTEST_STEM, _SHORT_ENDING = 3, 3
_ANALOGIES = 2  # Two endings go together if this many stems have both.


class Match(NamedTuple):
    start: int  # among the source's words
    end: int
    lemma: Sequence[Word]


class Glossary:
    def __init__(self, entries: Iterable[tuple[str, str, str]]) -> None:
        """From each entry's place, for an error, its term and its lemma."""
        self._lemmas: dict[tuple[str, ...], list[Word]] = {}
        for place, term, lemma in entries:
            term, words = clean(term), split_words(lemma)
            key = [folded(word.text) for word in split_words(term.removesuffix(_ANY_ENDING))]
            if not (key and words):
                raise InputError(f"{place}: it needs a term and a lemma.")
            key[-1] += " " * term.endswith(_ANY_ENDING)  # No word holds a space.
            if self._lemmas.setdefault((*key,), words) != words:
                raise InputError(f"{place}: {term} has another lemma already.")
        self._longest = max(map(len, self._lemmas), default=0)
        self.found = 0  # matches so far

    @classmethod
    def of(cls, terms: PathLike | Mapping[str, str]) -> Glossary:
        if isinstance(terms, Mapping):
            return cls((f"the term {term!r}", term, lemma) for term, lemma in terms.items())
        return cls(_entries(terms))

    def matches(self, source: Sequence[Word]) -> Iterator[Match]:
        """From left to right, each the longest that starts there."""
        words, start = [folded(word.text) for word in source], 0
        while start < len(words):
            for end in range(min(len(words), start + self._longest), start, -1):
                *before, last = words[start:end]
                lasts = (last, *(last[:cut] + " " for cut in range(len(last), 0, -1)))
                if lemma := next(
                    filter(None, (self._lemmas.get((*before, x)) for x in lasts)), None
                ):
                    self.found += 1
                    yield Match(start, end, lemma)
                    start = end - 1
                    break
            start += 1


def _entries(path: PathLike) -> Iterator[tuple[str, str, str]]:
    for number, line in enumerate(raw_lines(path), 1):
        row = next(csv.reader([line.replace("\r", " ")], "excel-tab"), [])
        if cells := [cell for cell in map(clean, row) if cell]:
            if len(cells) != 2:
                raise InputError(f"{path}, line {number}: not a term, a tab and its lemma.")
            yield f"{path}, line {number}", cells[0], cells[1]


class Forms:
    """A lemma's forms by analogy: its affix may give way to any that other stems have with it."""

    def __init__(self, paradigms: Paradigms) -> None:
        self._paradigms, self._beside = paradigms, defaultdict(list)
        for affixes in paradigms.stems.values():
            for affix in affixes:
                self._beside[affix].append(affixes)
        self._partners = cache(self._partners_of)

    def _partners_of(self, affix: str) -> list[str]:
        counts = Counter(other for affixes in self._beside.get(affix, ()) for other in affixes)
        return [other for other, count in counts.items() if count >= _ANALOGIES]

    def _analyses(self, lemma: str) -> list[Analysis]:
        """Its own, and any with a shorter stem and an affix which several stems have.

        A lemma whose stem is very short, or unknown, may have no affix at all.
        """
        own, whole = self._paradigms.analyse(lemma), Analysis(lower_initial(lemma), "")
        if len(own.stem) < _SHORTEST_STEM:
            return [whole]
        others = self._paradigms.possible(lemma)
        shorter = (each for each in others if _SHORTEST_STEM <= len(each.stem) < len(own.stem))
        found = [own, *(each for each in shorter if self._partners(each.affix))]
        return found if self._paradigms.listed(own.stem) else [whole, *found]

    def __call__(self, lemma: str) -> set[str]:
        """A stem stands bare only where the training text has it so."""
        forms = (
            inflected(stem, other)
            for stem, own in (self._analyses(lemma) if lemma[-1].isalpha() else [])
            for other in (*filter(None, self._partners(own)), *self._paradigms.listed(stem))
        )
        return {lemma, *(with_initial_of(lemma, form) for form in forms)}

    def is_irregular(self, word: str, lemma: str) -> bool:
        """Whether the word is the lemma's stem, changed at its end, with a short ending.

        It is not if the unchanged stem is known to take that ending.
        """
        word, stem = folded(word), folded(self._analyses(lemma)[-1].stem)
        size, regular = len(stem), self._paradigms.listed(lower_initial(stem))
        # As in pes and psem, dům and domu, and kitap and kitabı.
        changes = (
            (word.startswith(stem[:-2] + stem[-1:]), word[size - 1 :]),
            (word.startswith(stem[:-2]) and word[size - 1 : size] == stem[-1], word[size:]),
            (word.startswith(stem[:-1]), word[size:]),
        )
        return size >= _SHORTEST_STEM and any(
            fits and len(ending) <= _SHORT_ENDING and ending not in regular
            for fits, ending in changes
        )
