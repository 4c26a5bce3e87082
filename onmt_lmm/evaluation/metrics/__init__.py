"""A metric counts statistics for each sentence and scores their sums, so it can be resampled."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from onmt_lmm.evaluation.records import Measure, Run


def ratio(totals: np.ndarray) -> np.ndarray:
    """Divides the first column by the second, and gives NaN where the second is zero."""
    part, whole = totals.T
    return part / np.where(whole > 0, whole, np.nan)


def percentage(totals: np.ndarray) -> np.ndarray:
    return 100 * ratio(totals)


@dataclass(frozen=True)
class Metric:
    measure: Measure
    count: Callable[[Run], ArrayLike]  # [sentences, counts]
    score: Callable[[np.ndarray], np.ndarray] = percentage  # [samples, counts] -> [samples]
    limits: tuple[float, float] = (0, 100)  # of an interval
    resampled: bool = True  # If false, `count` gives a single row for the whole test set.
