"""The stems, endings and feature patterns of a target language, induced from parallel text."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np

from onmt_lmm.text.endings import Ending, no_ending, patterns_of
from onmt_lmm.text.rare import COMMON, digest
from onmt_lmm.text.stems import cuts, merits, stem_lengths
from onmt_lmm.text.words import lower_initial, split_words

_MOST_PAIRS, _MOST_WORDS = 300_000, 200_000
_SOURCE_WORDS = 300  # the commonest: pronouns, auxiliaries and prepositions are among them
_Value = TypeVar("_Value")


class Analysis(NamedTuple):
    stem: int  # its length
    pattern: int  # its place in `Paradigms.patterns`


class TextSample(NamedTuple):
    """The words of a parallel text, or of an even sample of a large one."""

    sentences: list[tuple[list[str], list[str]]]
    counts: dict[str, int]  # of the target's words, commonest first
    stem_lengths: dict[str, int]

    @classmethod
    def of(cls, pairs: Iterable[Sequence[str]], size: int, protect: bool = True) -> TextSample:
        """From `size` (source, target) pairs of raw sentences."""
        shared: dict[str, str] = {}  # one string for each distinct word

        def kept(words: Iterable[str]) -> list[str]:
            return [shared.setdefault(word, word) for word in words]

        sentences = [
            (
                kept(dict.fromkeys(re.findall(r"\w+|\S", source.lower()))),
                kept(lower_initial(word.text) for word in split_words(target, protect)),
            )
            for source, target in islice(pairs, 0, None, math.ceil(size / _MOST_PAIRS))
        ]
        counts = dict(Counter(w for _, words in sentences for w in words).most_common(_MOST_WORDS))
        return cls(sentences, counts, stem_lengths(counts))


@dataclass(frozen=True)
class Paradigms:
    """Plain data that cuts any word into a stem and an ending. A stem's key may be its digest."""

    stems: Mapping[str, Sequence[str]]  # each one's endings in the listed words, commonest first
    endings: Mapping[str, str]  # each one's pattern, such as "0110"
    stem_types: Mapping[str, int]  # how many different words have each stem
    ending_types: Mapping[str, int]  # and each ending

    @classmethod
    def learn(cls, sample: TextSample, features: int) -> Paradigms:
        """The result lists only the words, stems and endings that are common in the sample."""
        counts, stems, takers = sample.counts, defaultdict(list), defaultdict(set)
        uses, stem_uses, stem_types = Counter[str](), Counter[str](), Counter[str]()
        ending_of = {word: word[cut:] for word, cut in sample.stem_lengths.items()}
        for word, ending in ending_of.items():
            stem = word.removesuffix(ending)
            if counts[word] >= COMMON:
                stems[stem].append(ending)
            takers[ending].add(stem)
            uses[ending] += counts[word]
            stem_uses[stem] += counts[word]
            stem_types[stem] += 1
        endings = [Ending(e, frozenset(takers[e]), n) for e, n in uses.most_common() if e]
        row_of = {ending.text: row for row, ending in enumerate(endings)}
        # A common word says more of its stem than of its ending, so its uses count for less.
        rows = {w: (row_of[e], counts[w] ** -0.5) for w, e in ending_of.items() if e}
        patterns = patterns_of(endings, _company(sample.sentences, rows, len(endings)), features)
        found = {"": no_ending(features)}
        found.update((e, pattern) for e, pattern in zip(row_of, patterns) if uses[e] >= COMMON)
        return cls(
            stems=dict(stems),
            endings={ending: "".join(map(str, pattern)) for ending, pattern in found.items()},
            stem_types={stem: n for stem, n in stem_types.items() if stem_uses[stem] >= COMMON},
            ending_types={ending: len(takers[ending]) for ending in found},
        )

    def with_words(self, sample: TextSample) -> Paradigms:
        """These paradigms with the sample's rare words listed too. Training never stores this."""
        stems = defaultdict(list)
        for word, learnt in sample.stem_lengths.items():
            usable = word[learnt:] in self.endings
            cut = self._listed_cut(word) or (learnt if usable else self.analyse(word).stem)
            stems[word[:cut]].append(word[cut:])
        return replace(self, stems={**self.stems, **stems})

    @cached_property
    def patterns(self) -> list[list[int]]:
        """The first is that of words with no ending. The last is all zeros, and no word's."""
        every = [*sorted(set(self.endings.values())), "0" * len(self.endings[""])]
        return [[int(bit) for bit in bits] for bits in every]

    @cached_property
    def _pattern(self) -> dict[str, int]:
        places = {bits: place for place, bits in enumerate(sorted(set(self.endings.values())))}
        return {ending: places[bits] for ending, bits in self.endings.items()}

    def _cuts(self, word: str) -> list[int]:
        return [cut for cut in cuts(word) if word[cut:] in self.endings]

    def _listed_cut(self, word: str) -> int | None:
        listed = (c for c in self._cuts(word) if word[c:] in _of_stem(self.stems, word[:c], ()))
        return next(listed, None)

    def analyse(self, word: str) -> Analysis:
        """A word that is listed keeps its cut, and any other takes its best."""
        word = lower_initial(word)
        cut = self._listed_cut(word)
        if cut is None:
            known = self._cuts(word)
            stems = np.array([_of_stem(self.stem_types, word[:c], 0) for c in known])
            endings = np.array([self.ending_types.get(word[c:], 0) for c in known])
            cut = known[merits(stems, endings, np.array(known)).argmax()]
        return Analysis(cut, self._pattern[word[cut:]])

    def listed(self, stem: str) -> Sequence[str]:
        """The endings that the stem is listed with, commonest first."""
        return _of_stem(self.stems, lower_initial(stem), ())

    def forms(self, stem: str) -> list[tuple[str, int]]:
        """The commonest ending that the stem is listed with for each pattern, and that pattern."""
        commonest = {self._pattern[ending]: ending for ending in reversed(self.listed(stem))}
        return [(ending, pattern) for pattern, ending in reversed(commonest.items())]


def _of_stem(table: Mapping[str, _Value], stem: str, missing: _Value) -> _Value:
    return table.get(stem) or table.get(digest(stem), missing)


def _company(
    sentences: Sequence[tuple[list[str], list[str]]],
    rows: Mapping[str, tuple[int, float]],
    endings: int,
) -> np.ndarray:
    """(endings, source words) how often the two are in a pair, given each word's row and weight."""
    common = Counter(word for source, _ in sentences for word in source).most_common(_SOURCE_WORDS)
    columns = {word: column for column, (word, _) in enumerate(common)}
    company = [[0.0] * len(columns) for _ in range(endings)]
    for source, target in sentences:
        present = [columns[word] for word in source if word in columns]
        for row, weight in (rows[word] for word in target if word in rows):
            for column in present:
                company[row][column] += weight
    return np.array(company)
