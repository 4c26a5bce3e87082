"""Confidence intervals and paired tests, over test sentences and training seeds together.

Every system sees the same resamples of the sentences (Koehn 2004). With several seeds, a sample is
their mean plus noise that matches the variation between them. A gain that comes from one lucky seed
is therefore not significant, however large the test set is.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from onmt_lmm.evaluation.metrics import Metric
from onmt_lmm.evaluation.records import Estimate, System

SEED = 12345  # This is sacreBLEU's seed, so one run's interval equals `sacrebleu --confidence`.
_WEIGHTS_AT_ONCE = 1_000_000


class _Replicates(NamedTuple):
    runs: np.ndarray  # [runs], on the test set as it is
    samples: np.ndarray  # [resamples], NaN where the measure is undefined


class Bootstrap:
    def __init__(self, sentences: int, resamples: int) -> None:
        random = np.random.default_rng(SEED)
        # How often each sentence is drawn. The chance of over 255 times is below 1e-500.
        self._weights = np.empty((resamples, sentences), np.uint8)
        for row in self._weights:
            row[:] = np.bincount(random.choice(sentences, sentences), minlength=sentences)
        self.signature = f"two-sided paired bootstrap, {resamples} resamples, seed {SEED}"

    def estimate(self, metric: Metric, systems: Sequence[System]) -> dict[str, Estimate]:
        """Returns the estimates by system name, leaving out those that are undefined."""
        found = {s.name: sampled for s in systems if (sampled := self._sample(metric, s))}
        estimates = {}
        for name, own in found.items():
            p_values = {
                other: p
                for other, theirs in found.items()
                if other != name and (p := _p_value(own, theirs)) is not None
            }
            ordered = np.sort(_defined(own.samples)).clip(*metric.limits).tolist()
            tail = len(ordered) // 40
            low, high = (ordered[tail], ordered[-1 - tail]) if ordered else (None, None)
            runs = tuple(own.runs.tolist())
            estimates[name] = Estimate(float(own.runs.mean()), runs, low, high, p_values)
        return estimates

    def _sample(self, metric: Metric, system: System) -> _Replicates | None:
        values: list[float] = []
        samples: list[ArrayLike] = []
        for run in system.runs:
            counts = np.asarray(metric.count(run), float)
            value = metric.score(counts.sum(0, keepdims=True))[0]
            if not np.isnan(value):
                values.append(value)
                samples.append(metric.score(self._totals(counts)) if metric.resampled else [])
        if not values:
            return None
        runs, table = np.array(values), np.array(samples)  # [runs], [runs, resamples]
        return _Replicates(runs, table.mean(0) + _seed_noise(system.name, runs, table))

    def _totals(self, counts: np.ndarray) -> np.ndarray:
        """Sums each resample's counts, with only a few rows of weights as floats at a time."""
        blocks = np.array_split(self._weights, 1 + self._weights.size // _WEIGHTS_AT_ONCE)
        return np.concatenate([block.astype(float) @ counts for block in blocks])


def _seed_noise(name: str, runs: np.ndarray, table: np.ndarray) -> np.ndarray | float:
    """Samples how far other training seeds would move the mean score.

    Part of the variance between runs is chance on single sentences, which `table` already holds, so
    it is subtracted. The rest is estimated from only n runs, so the noise follows Student's t.
    """
    n = len(runs)
    moves = (table - runs[:, None])[:, ~np.isnan(table).any(0)]
    if n == 1 or not moves.size:
        return 0.0
    variance = max(runs.var(ddof=1) - moves.var(0, ddof=1).mean(), 0)
    generator = np.random.default_rng([SEED, *map(ord, name)])
    return np.sqrt(variance / n) * generator.standard_t(n - 1, table.shape[1])


def _defined(samples: np.ndarray) -> np.ndarray:
    return samples[~np.isnan(samples)]


def _p_value(a: _Replicates, b: _Replicates) -> float | None:
    """Returns the share of resamples that move the difference by at least its own size."""
    difference = a.runs.mean() - b.runs.mean()
    moves = np.abs(_defined(a.samples - b.samples) - difference)
    if not moves.size:
        return None
    # Counts tie often, and rounding must not break a tie in favour of significance.
    return float((np.sum(moves >= abs(difference) - 1e-9) + 1) / (moves.size + 1))
