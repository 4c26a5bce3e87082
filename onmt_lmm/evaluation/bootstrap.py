"""Confidence intervals and paired tests, over test sentences and training seeds together.

Every system sees the same resamples of the sentences (Koehn 2004). A system with several seeds
has those resampled as well, independently of other systems, so a gain that rests on one lucky
seed is not significant however large the test set.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from onmt_lmm.evaluation.metric import Metric
from onmt_lmm.evaluation.records import Estimate, System

SEED = 12345  # sacreBLEU's, so that one run's interval is the one `sacrebleu --confidence` gives


class _Sampled(NamedTuple):
    runs: np.ndarray  # [runs], on the test set as it is
    samples: np.ndarray  # [resamples], NaN where the measure is undefined


class Bootstrap:
    def __init__(self, sentences: int, resamples: int) -> None:
        drawn = np.random.default_rng(SEED).choice(sentences, size=(resamples, sentences))
        self._weights = np.array([np.bincount(row, minlength=sentences) for row in drawn], float)
        self.signature = f"two-sided paired bootstrap, {resamples} resamples, seed {SEED}"

    def estimate(self, metric: Metric, systems: Sequence[System]) -> dict[str, Estimate]:
        """An estimate for each system that has one, by name."""
        found = {s.name: sampled for s in systems if (sampled := self._sample(metric, s))}
        estimates = {}
        for name, own in found.items():
            p_values = {
                other: p
                for other, theirs in found.items()
                if other != name and (p := _p_value(own, theirs)) is not None
            }
            ordered = np.sort(_defined(own.samples)).tolist()
            tail = len(ordered) // 40
            low, high = (ordered[tail], ordered[-1 - tail]) if ordered else (None, None)
            runs = tuple(own.runs.tolist())
            estimates[name] = Estimate(float(own.runs.mean()), runs, low, high, p_values)
        return estimates

    def _sample(self, metric: Metric, system: System) -> _Sampled | None:
        values: list[float] = []
        samples: list[ArrayLike] = []
        for run in system.runs:
            counts = np.asarray(metric.count(run), float)
            value = metric.score(counts.sum(0, keepdims=True))[0]
            if not np.isnan(value):
                values.append(value)
                samples.append(metric.score(self._weights @ counts) if metric.resampled else [])
        if not values:
            return None
        table = np.array(samples)  # [runs, resamples]
        # A mean of n - 1 draws has the variance of a mean over n seeds; n draws understate it.
        shape = (max(len(values) - 1, 1), table.shape[1])
        seeds = np.random.default_rng([SEED, *system.name.encode()]).choice(len(values), shape)
        return _Sampled(np.array(values), np.take_along_axis(table, seeds, 0).mean(0))


def _defined(samples: np.ndarray) -> np.ndarray:
    return samples[~np.isnan(samples)]


def _p_value(a: _Sampled, b: _Sampled) -> float | None:
    """How often resampling moves the difference by as much as the difference itself."""
    difference = a.runs.mean() - b.runs.mean()
    moves = np.abs(_defined(a.samples - b.samples) - difference)
    if not moves.size:
        return None
    # Counts tie often, and rounding must not break a tie in favour of significance.
    return float((np.sum(moves >= abs(difference) - 1e-9) + 1) / (moves.size + 1))
