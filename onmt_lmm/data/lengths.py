"""How long a translation may grow, in characters without spaces, which no tokenisation bends."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

_TIMES_THE_USUAL, _COVERED, _SPARE = 2.0, 0.999, 30


def characters(sentence: str) -> int:
    return len(sentence) - sentence.count(" ")


class LengthLimit(NamedTuple):
    """The default is for a model whose training text is not known."""

    ratio: float = 6.0
    slack: float = 100.0

    @classmethod
    def learn(cls, lengths: Mapping[tuple[int, int], int]) -> LengthLimit:
        """From how many pairs have each (source, target) length."""
        (sources, targets), counts = np.array([*lengths]).T, np.array([*lengths.values()])
        ratio = _TIMES_THE_USUAL * (targets @ counts) / (sources @ counts)
        excess = targets - ratio * sources
        order = excess.argsort()
        covered = order[counts[order].cumsum().searchsorted(_COVERED * counts.sum())]
        return cls(float(ratio), max(0.0, float(excess[covered])) + _SPARE)

    def widened(self, other: LengthLimit) -> LengthLimit:
        return LengthLimit(max(self.ratio, other.ratio), max(self.slack, other.slack))

    def __call__(self, source_characters: int) -> float:
        return self.ratio * source_characters + self.slack
