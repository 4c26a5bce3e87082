"""Sizes and a budget that suit a corpus, from 1,500 pairs to half a million."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from onmt_lmm.compare.settings import Training
from onmt_lmm.host.settings import PAPER_RATE


class _Tier(NamedTuple):
    under_words: float
    width: int
    batch_size: int
    dropout: float


_TIERS = (
    _Tier(50_000, 128, 32, 0.3),
    _Tier(200_000, 192, 64, 0.2),
    _Tier(1_500_000, 256, 64, 0.2),
    _Tier(math.inf, 512, 128, 0.2),
)
_VALIDATIONS = 8  # in a run with a linear schedule
_TRAINED_PER_VALIDATED = 50  # sentences


@dataclass(frozen=True)
class Sizes:
    merges: int
    width: int
    batch_size: int
    dropout: float
    learning_rate: float
    steps: int
    valid_steps: int
    dev_size: int


def choose_sizes(pairs: int, target_words: int, training: Training) -> Sizes:
    """What `training` leaves open follows from the corpus and from what it does fix."""
    asked = training.sizes.get
    tier = next(tier for tier in _TIERS if target_words < tier.under_words)
    width = asked("width", tier.width)
    batch_size = min(pairs, asked("batch_size", tier.batch_size))
    epochs = asked("epochs", min(30, max(10, round(30 * math.sqrt(8000 / target_words)))))
    steps = asked("steps", math.ceil(epochs * pairs / batch_size))
    # The paper's schedule looks at dev once an epoch.
    period = pairs / batch_size if training.schedule == "plateau" else steps / _VALIDATIONS
    valid_steps = min(steps, math.ceil(period))
    # About 4,000 merges for a quarter of a million words, and the paper's 16,000 for four million.
    merges = min(16_000, int(float(f"{8 * math.sqrt(target_words):.2g}")))
    rate = PAPER_RATE if training.preset == "paper" else 0.002 if width < 512 else 0.001
    return Sizes(
        merges=asked("merges", merges),
        width=width,
        batch_size=batch_size,
        dropout=asked("dropout", tier.dropout),
        learning_rate=asked("learning_rate", rate),
        steps=steps,
        valid_steps=valid_steps,
        dev_size=asked("dev_size", max(100, valid_steps * batch_size // _TRAINED_PER_VALIDATED)),
    )
