"""The stems, endings and feature patterns of a target language, induced from parallel text."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from onmt_lmm.text.endings import Ending, no_ending, patterns_of
from onmt_lmm.text.stems import cuts, merits, stem_lengths
from onmt_lmm.text.words import lower_initial, split_words

_MOST_PAIRS, _MOST_WORDS = 300_000, 200_000
_SOURCE_WORDS = 300  # the commonest: pronouns, auxiliaries and prepositions are among them


class Analysis(NamedTuple):
    stem: int  # its length
    pattern: int  # its place in `Paradigms.patterns`


class Paradigms:
    """The first pattern is that of words with no ending. The last is all zeros, and no word's."""

    def __init__(self, stems: Mapping[str, Sequence[str]], endings: Mapping[str, str]) -> None:
        """From each stem's endings, and each ending's pattern, such as `0110`."""
        self._stems, self._endings = stems, endings
        places = {bits: place for place, bits in enumerate(sorted(set(endings.values())))}
        self.patterns = [[int(bit) for bit in bits] for bits in places]
        self.patterns.append([0] * len(endings[""]))
        self._pattern = {ending: places[bits] for ending, bits in endings.items()}
        self._takers = Counter(ending for each in stems.values() for ending in each)

    @classmethod
    def learn(cls, pairs: Iterable[Sequence[str]], size: int, features: int) -> Paradigms:
        """From `size` (source, target) pairs of raw sentences, or an even sample of them."""
        shared: dict[str, str] = {}  # one string for each distinct word

        def kept(words: Iterable[str]) -> list[str]:
            return [shared.setdefault(word, word) for word in words]

        sentences = [
            (
                kept(dict.fromkeys(re.findall(r"\w+|\S", source.lower()))),
                kept(lower_initial(word.text) for word in split_words(target)),
            )
            for source, target in islice(pairs, 0, None, math.ceil(size / _MOST_PAIRS))
        ]
        counts = dict(Counter(w for _, words in sentences for w in words).most_common(_MOST_WORDS))
        ending_of = {word: word[cut:] for word, cut in stem_lengths(counts).items()}
        stems, takers, uses = defaultdict(list), defaultdict(set), Counter[str]()
        for word, ending in ending_of.items():
            stem = word.removesuffix(ending)
            stems[stem].append(ending)
            takers[ending].add(stem)
            uses[ending] += counts[word]
        endings = [Ending(e, frozenset(takers[e]), n) for e, n in uses.most_common() if e]
        row_of = {ending.text: row for row, ending in enumerate(endings)}
        # A common word says more of its stem than of its ending, so its uses count for less.
        rows = {w: (row_of[e], counts[w] ** -0.5) for w, e in ending_of.items() if e}
        patterns = patterns_of(endings, _company(sentences, rows, len(endings)), features)
        found = {"": no_ending(features), **dict(zip(row_of, patterns))}
        return cls(dict(stems), {e: "".join(map(str, pattern)) for e, pattern in found.items()})

    def stored(self) -> dict[str, Any]:
        """The arguments that make this again, as plain data."""
        return {"stems": self._stems, "endings": self._endings}

    def analyse(self, word: str) -> Analysis:
        """A word that was learnt keeps its cut, and a new one takes its best."""
        word = lower_initial(word)
        known = [cut for cut in cuts(word) if word[cut:] in self._pattern]
        cut = next((c for c in known if word[c:] in self._stems.get(word[:c], ())), None)
        if cut is None:
            stems = np.array([len(self._stems.get(word[:c], ())) for c in known])
            endings = np.array([self._takers[word[c:]] for c in known])
            cut = known[merits(stems, endings, np.array(known)).argmax()]
        return Analysis(cut, self._pattern[word[cut:]])

    def endings(self, stem: str) -> list[tuple[str, int]]:
        """The commonest ending that the stem was seen with for each pattern, and that pattern."""
        seen = self._stems.get(lower_initial(stem), ())
        commonest = {self._pattern[ending]: ending for ending in reversed(seen)}
        return [(ending, pattern) for pattern, ending in reversed(commonest.items())]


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
