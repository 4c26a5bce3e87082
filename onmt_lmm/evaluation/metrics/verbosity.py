"""Whether the output loops or stops short: its length, and its sentences with a repeated word."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from onmt_lmm.evaluation.languages import words_of
from onmt_lmm.evaluation.metrics import Metric, ratio
from onmt_lmm.evaluation.records import Measure
from onmt_lmm.text.words import lower_initial


def length_metric(bleu: Metric) -> Metric:
    """BLEU's first two statistics are the lengths of the output and of the closest reference."""
    signature = "the output's length over the reference's, in BLEU's tokens"
    measure = Measure("length_ratio", "Length", group="copying", signature=signature, better=None)
    return Metric(measure, lambda run: np.array(bleu.count(run))[:, :2], ratio, limits=(0, np.inf))


def _has_repeat(sentence: str) -> bool:
    words = [lower_initial(word) for word in words_of(sentence)]
    return len(set(words)) < len(words)


def repeat_metric(reference: Sequence[str]) -> Metric:
    usual = sum(map(_has_repeat, reference))
    signature = f"sentences that have some word twice; {usual:,} in the reference"
    return Metric(
        Measure("repeats", "Repeats", "copying", signature=signature, better=None, decimals=0),
        lambda run: [[_has_repeat(sentence)] for sentence in run.hypotheses],
        lambda totals: totals[:, 0],
        limits=(0, len(reference)),
    )
