"""Tells a translation from an unrelated sentence, by word translations learnt from a sample."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain
from typing import NamedTuple

from onmt_lmm.corpora.bitext import Row

_STEM = re.compile(r"(\w[^\s!-/:-?]{0,3})\S*")  # up to four characters, less ASCII punctuation
_FEWEST_PAIRS, _FEWEST_TOGETHER = 8, 3  # that hold a stem, and both it and a translation
_LIFT, _TRANSLATIONS = 5, 5  # A translation is this much commoner beside the stem than elsewhere.
_SUREST = 0.9  # The rest of the corpus may use a word in another sense than the sample does.
_SHARED_NATS = 1.5  # for a name or number that is on both sides
DECISIVE_NATS = 10.0


class _Clue(NamedTuple):
    """A stem's translations, and the log-odds of a true pair if one is there, or none is."""

    translations: frozenset[str]
    present: float
    absent: float


def _stems(sentence: str) -> Set[str]:
    """The set keeps the sentence's order, so that no result depends on Python's hash seed."""
    return dict.fromkeys(_STEM.findall(sentence.lower())).keys()


def _clues(own: Sequence[Set[str]], other: Sequence[Set[str]]) -> Iterator[tuple[str, _Clue]]:
    own_rows, other_rows = _rows_by_stem(own), _rows_by_stem(other)
    for stem, rows in own_rows.items():
        if len(rows) < _FEWEST_PAIRS:
            continue
        beside = Counter(chain.from_iterable(other[row] for row in rows))
        likely = [
            (together / (len(rows) + len(other_rows[each])), each)
            for each, together in beside.items()
            if together >= _FEWEST_TOGETHER
            and together / len(rows) >= _LIFT * len(other_rows[each]) / len(own)
        ]
        translations = frozenset(each for _, each in sorted(likely)[-_TRANSLATIONS:])
        anywhere = set().union(*(other_rows[each] for each in translations))
        chance = len(anywhere) / len(own)
        usual = min(len(anywhere & rows) / (len(rows) + 2), _SUREST)
        if usual > chance:
            absent = math.log((1 - usual) / (1 - chance))
            yield stem, _Clue(translations, present=math.log(usual / chance), absent=absent)


def _rows_by_stem(sentences: Iterable[Set[str]]) -> dict[str, set[int]]:
    rows = defaultdict(set)
    for row, stems in enumerate(sentences):
        for stem in stems:
            rows[stem].add(row)
    return rows


class MatchCheck:
    """A naive Bayes classifier. With few clues, as from a small sample, it passes every pair."""

    def __init__(self, sample: Iterable[Row]) -> None:
        pairs = list({(row.source, row.target) for row in sample if row.source != row.target})
        sources, targets = ([_stems(pair[side]) for pair in pairs] for side in (0, 1))
        self._forward = dict(_clues(sources, targets))
        self._backward = dict(_clues(targets, sources))

    def log_odds(self, source: str, target: str) -> float:
        """Adds up the evidence that the pair is a translation, and stops once it is decisive."""
        ours, theirs, total = _stems(source), _stems(target), 0.0
        for clues, own, other in ((self._forward, ours, theirs), (self._backward, theirs, ours)):
            for stem in own:
                if clue := clues.get(stem):
                    total += clue.absent if other.isdisjoint(clue.translations) else clue.present
                elif stem in other:
                    total += _SHARED_NATS
                if total > DECISIVE_NATS:
                    return total
        return total
