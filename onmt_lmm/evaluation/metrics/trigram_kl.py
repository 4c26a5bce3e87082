"""How far the output's character trigrams are from the reference's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from onmt_lmm.evaluation.metrics import Metric
from onmt_lmm.evaluation.records import Measure, Run

_ADDED = 0.5


def _trigrams(sentences: Sequence[str]) -> Counter[str]:
    padded = (f" {sentence} " for sentence in sentences)
    return Counter(text[n : n + 3] for text in padded for n in range(len(text) - 2))


def trigram_metric(reference: Sequence[str]) -> Metric:
    """This is not resampled, because a resample has fewer distinct trigrams and so is biased."""
    expected = _trigrams(reference)

    def divergence(run: Run) -> list[list[float]]:
        found = _trigrams(run.hypotheses)
        if not found:
            return [[np.nan]]
        counts = np.array([(expected[each], found[each]) for each in expected | found]) + _ADDED
        p, q = (counts / counts.sum(0)).T
        return [[p @ np.log(p / q)]]

    signature = (
        f"KL(reference, output) of character trigrams in nats, with {_ADDED} added to both counts"
        " of each trigram that either has"
    )
    measure = Measure(
        "trigram_kl", "Trigram KL", "vocabulary", signature, better="lower", decimals=4
    )
    return Metric(measure, divergence, lambda totals: totals[:, 0], resampled=False)
