"""The stems, affixes and feature patterns of a target language, induced from parallel text.

An *affix* is all of a word but its stem. It is written as the ending, with the frame and a space
before that if the word has one: `ler`, or `wali a`.
"""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from sys import intern
from typing import Callable, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_matrix

from onmt_lmm.text.collector import long_lived
from onmt_lmm.text.endings import Ending, no_ending, patterns_of
from onmt_lmm.text.frames import Frames, find_frames, framed
from onmt_lmm.text.incidence import numbered, occurrences, presence
from onmt_lmm.text.memo import memoised
from onmt_lmm.text.rare import COMMON, digest, is_digest
from onmt_lmm.text.senses import Sentence, senses
from onmt_lmm.text.stems import cuts, merit, stem_lengths
from onmt_lmm.text.words import Split, lower_initial, split_words

_MOST_PAIRS, _MOST_WORDS, _WORDS_WITH_SENSES = 300_000, 200_000, 30_000
_SOURCE_WORDS = 300  # the commonest: pronouns, auxiliaries and prepositions are among them
_SOURCE_WORD = re.compile(r"\w+|\S")
_RIVAL = 0.25  # the share of an analysis's merit from which another is its rival
_Value = TypeVar("_Value")


def affix_of(frame: str, ending: str) -> str:
    return f"{frame} {ending}" if frame else ending


def frame_and_ending(affix: str) -> tuple[str, str]:
    return affix.rpartition(" ")[::2]


def inflected(stem: str, affix: str) -> str:
    frame, ending = frame_and_ending(affix)
    return framed(frame, stem + ending) if frame else stem + ending


class Analysis(NamedTuple):
    stem: str  # without a sentence's capital
    affix: str


class Reading(NamedTuple):
    analysis: Analysis
    # its best analysis of another class, if that is nearly as good, and how nearly
    rival: tuple[Analysis, float] | None


@dataclass(frozen=True)
class TextSample:
    """The words of a parallel text, or of an even sample of a large one."""

    pairs: list[Sequence[str]]
    sentences: list[Sentence]
    counts: dict[str, int]  # of the target's words, commonest first

    @classmethod
    @long_lived()
    def of(
        cls, pairs: Iterable[Sequence[str]], size: int, split: Split = split_words
    ) -> TextSample:
        """From `size` (source, target) pairs of raw sentences."""

        @memoised
        def source_words(piece: str) -> tuple[str, ...]:
            return (*map(intern, _SOURCE_WORD.findall(piece)),)

        @memoised
        def target_words(piece: str) -> tuple[str, ...]:
            return (*[intern(lower_initial(word.text)) for word in split(piece)],)

        flat, kept = chain.from_iterable, [*islice(pairs, 0, None, math.ceil(size / _MOST_PAIRS))]
        sentences = [
            (
                [*dict.fromkeys(flat(map(source_words, source.lower().split())))],
                [*flat(map(target_words, target.split()))],
            )
            for source, target in kept
        ]
        counts = dict(Counter(flat(words for _, words in sentences)).most_common(_MOST_WORDS))
        return cls(kept, sentences, counts)

    @cached_property
    def analyses(self) -> dict[str, Analysis]:
        """Each word loses its frame, and what is left is cut into a stem and an ending."""
        meanings = senses(self.sentences, [*islice(self.counts, _WORDS_WITH_SENSES)])
        framings, bases = find_frames([*self.counts], meanings), Counter[str]()
        main_senses: dict[str, int] = {}
        for word, (_, base) in framings.items():
            bases[base] += self.counts[word]
            if meanings.get(word):
                main_senses.setdefault(base, meanings[word][0])
        lengths = stem_lengths(bases, main_senses)
        return {
            word: Analysis(base[: lengths[base]], affix_of(frame, base[lengths[base] :]))
            for word, (frame, base) in framings.items()
        }


@dataclass(frozen=True)
class Paradigms:
    """Plain data that gives any word a stem and an affix. A stem's key may be its digest."""

    stems: Mapping[str, Sequence[str]]  # each one's affixes in the listed words, commonest first
    endings: Mapping[str, str]  # each affix's first pattern, such as "0110", which names its class
    stem_types: Mapping[str, int]  # how many different words have each stem
    ending_types: Mapping[str, int]  # and each affix

    @classmethod
    @long_lived()
    def learn(cls, sample: TextSample, features: int) -> Paradigms:
        """The result lists only the words, stems and affixes that are common in the sample."""
        counts, stems, takers = sample.counts, defaultdict(list), defaultdict(set)
        uses, stem_uses, stem_types = Counter[str](), Counter[str](), Counter[str]()
        for word, (stem, affix) in sample.analyses.items():
            if counts[word] >= COMMON:
                stems[stem].append(affix)
            takers[affix].add(stem)
            uses[affix] += counts[word]
            stem_uses[stem] += counts[word]
            stem_types[stem] += 1
        endings = [Ending(e, frozenset(takers[e]), n) for e, n in uses.most_common() if e]
        row_of = {ending.text: row for row, ending in enumerate(endings)}
        # A common word says more of its stem than of its affix, so its uses count for less.
        rows = {w: (row_of[e], counts[w] ** -0.5) for w, (_, e) in sample.analyses.items() if e}
        patterns = patterns_of(endings, _company(sample.sentences, rows, len(endings)), features)
        found = {"": no_ending(features)}
        found.update((e, pattern) for e, pattern in zip(row_of, patterns) if uses[e] >= COMMON)
        return cls(
            stems=dict(stems),
            endings={affix: "".join(map(str, pattern)) for affix, pattern in found.items()},
            stem_types={stem: n for stem, n in stem_types.items() if stem_uses[stem] >= COMMON},
            ending_types={affix: len(takers[affix]) for affix in found},
        )

    @long_lived()
    def with_words(self, sample: TextSample) -> Paradigms:
        """These paradigms with the sample's rare words listed too. Training never stores this."""
        stems, hidden = defaultdict(list), any(map(is_digest, self.stems))
        known = {inflected(stem, affix) for stem, own in self.stems.items() for affix in own}
        for word, learnt in sample.analyses.items():
            usable = learnt.affix in self.endings
            listed = self._listed(self._possible(word)) if hidden or word in known else None
            stem, affix = listed or (learnt if usable else self.analyse(word))
            stems[stem].append(affix)
        return replace(self, stems={**self.stems, **stems})

    @cached_property
    def patterns(self) -> list[list[int]]:
        """The first is that of words with no affix. The last is all zeros, and no word's."""
        every = [*sorted(set(self.endings.values())), "0" * len(self.endings[""])]
        return [[int(bit) for bit in bits] for bits in every]

    @cached_property
    def classes(self) -> dict[str, int]:
        """Each affix's place in `patterns`."""
        places = {bits: place for place, bits in enumerate(sorted(set(self.endings.values())))}
        return {affix: places[bits] for affix, bits in self.endings.items()}

    @cached_property
    def _frames(self) -> Frames:
        return Frames(frame_and_ending(affix)[0] for affix in self.endings)

    @cached_property
    def _affixes(self) -> dict[str, dict[str, str]]:
        """Each affix, by its frame and then its ending."""
        found: dict[str, dict[str, str]] = {}
        for affix in self.endings:
            frame, ending = frame_and_ending(affix)
            found.setdefault(frame, {})[ending] = affix
        return found

    @cached_property
    def _stem_affixes(self) -> Callable[[str, Sequence[str]], Sequence[str]]:
        return _by_stem(self.stems)

    @cached_property
    def _stem_types(self) -> Callable[[str, int], int]:
        return _by_stem(self.stem_types)

    def _possible(self, word: str) -> list[tuple[str, str]]:
        found = []
        for frame, base in self._frames.of(lower_initial(word)):
            affixes = self._affixes[frame]
            for cut in cuts(base):
                if (affix := affixes.get(base[cut:])) is not None:
                    found.append((base[:cut], affix))
        return found

    def possible(self, word: str) -> list[Analysis]:
        """Every analysis of the word whose affix is known."""
        return [*map(Analysis._make, self._possible(word))]

    def _listed(self, analyses: Iterable[tuple[str, str]]) -> tuple[str, str] | None:
        affixes = self._stem_affixes
        for stem, affix in analyses:
            if affix in affixes(stem, ()):
                return stem, affix
        return None

    def read(self, word: str) -> Reading:
        """A word that is listed keeps its analysis, and any other takes its best."""
        analyses, classes = self._possible(word), self.classes
        stems, affixes = self._stem_types, self.ending_types.get
        merits = [merit(stems(stem, 0), affixes(affix, 0), len(stem)) for stem, affix in analyses]
        listed = self._listed(analyses)
        place = analyses.index(listed) if listed else merits.index(max(merits))
        own, most, rival = analyses[place], -1.0, None
        for other, its_merit in zip(analyses, merits):
            if its_merit > most and classes[other[1]] != classes[own[1]]:
                rival, most = other, its_merit
        share = most / max(merits[place], most, math.ulp(0))
        second = (Analysis(*rival), share) if rival and share >= _RIVAL else None
        return Reading(Analysis(*own), second)

    def analyse(self, word: str) -> Analysis:
        return self.read(word).analysis

    def rival(self, word: str) -> tuple[Analysis, float] | None:
        return self.read(word).rival

    def listed(self, stem: str) -> Sequence[str]:
        """The affixes that the stem is listed with, commonest first."""
        return self._stem_affixes(stem, ())

    def lists(self, word: str) -> bool:
        """Whether the word is common in the training text."""
        return self._listed(self._possible(word)) is not None

    def forms(self, stem: str) -> list[str]:
        """The commonest affix of each class that the stem is listed with."""
        commonest = {self.classes[affix]: affix for affix in reversed(self.listed(stem))}
        return [*reversed(commonest.values())]


def _by_stem(table: Mapping[str, _Value]) -> Callable[[str, _Value], _Value]:
    """The table's `get`, which also finds a stem by its digest."""
    if not any(map(is_digest, table)):
        return table.get
    return partial(_of_hidden_stem, table)


def _of_hidden_stem(table: Mapping[str, _Value], stem: str, missing: _Value) -> _Value:
    return table.get(stem) or table.get(digest(stem), missing)


def _company(
    sentences: Sequence[Sentence],
    rows: Mapping[str, tuple[int, float]],
    endings: int,
) -> np.ndarray:
    """(endings, source words) how often the two are in a pair, given each word's row and weight."""
    sources, targets = zip(*sentences)
    common = Counter(chain(*sources)).most_common(_SOURCE_WORDS)
    present = presence(sources, numbered(word for word, _ in common))
    words, table = occurrences(targets, numbered(rows)), np.reshape([*rows.values()], (-1, 2))
    row, weight = table[words.indices].T
    weighted = csr_matrix((weight, row.astype(int), words.indptr), (len(sentences), endings))
    return (weighted.T.tocsr() @ present).toarray()
