"""Source terms with their target lemmas, and the forms that a lemma may take."""

from __future__ import annotations

import csv
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import PathLike, clean, raw_lines
from onmt_lmm.text.paradigms import Paradigms
from onmt_lmm.text.stems import cuts
from onmt_lmm.text.words import Word, split_words

_ANY_ENDING = "*"
_SHORTEST_STEM, _SHORT_ENDING = 3, 3
_ANALOGIES = 2  # Two endings go together if this many stems have both.


def folded(word: str) -> str:
    return word.replace("İ", "i").replace("ı", "i").casefold()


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
    """A lemma's forms by analogy: its ending may give way to any that other stems have with it."""

    def __init__(self, paradigms: Paradigms) -> None:
        self._paradigms, self._beside = paradigms, defaultdict(list)
        for endings in paradigms.stems.values():
            for ending in endings:
                self._beside[ending].append(endings)
        self._partners = cache(self._partners_of)

    def _partners_of(self, ending: str) -> list[str]:
        counts = Counter(other for endings in self._beside.get(ending, ()) for other in endings)
        return [other for other, count in counts.items() if count >= _ANALOGIES]

    def _stems(self, lemma: str) -> list[str]:
        """Its own, and any that leaves a longer ending which several stems have."""
        own = self._paradigms.analyse(lemma).stem
        earlier = (
            c for c in cuts(lemma) if _SHORTEST_STEM <= c < own and self._partners(lemma[c:])
        )
        return [lemma[:cut] for cut in (own, *earlier)]

    def __call__(self, lemma: str) -> set[str]:
        stems = self._stems(lemma) if lemma[-1].isalpha() else []
        return {lemma, *(s + other for s in stems for other in self._partners(lemma[len(s) :]))}

    def is_irregular(self, word: str, lemma: str) -> bool:
        """Whether the word is the lemma's stem, changed at its end, with a short ending.

        It is not if the unchanged stem is known to take that ending.
        """
        word, stem = folded(word), folded(self._stems(lemma)[-1])
        size, regular = len(stem), self._paradigms.listed(stem)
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
