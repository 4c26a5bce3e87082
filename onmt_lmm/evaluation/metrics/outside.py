"""Sentence scores that an outside metric, such as COMET, has written to a file."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence

import numpy as np

from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.metrics import Metric, ratio
from onmt_lmm.evaluation.records import Measure, Run
from onmt_lmm.text.files import PathLike, read_lines

# comet-score prints a line for each sentence, and then one for the system.
_COMET_SENTENCE = re.compile(r" Segment \d+ score: (\S+)")
_COMET_SYSTEM = re.compile(r" score: \S+$|^Predictions saved in: ")


def read_sentence_scores(path: PathLike, sentences: int) -> list[float]:
    """Reads a number from each line, or what `comet-score` printed for one system."""
    lines, scores = list(read_lines(path)), []
    while lines and not lines[-1]:
        lines.pop()
    for number, line in enumerate(lines, 1):
        comet = _COMET_SENTENCE.search(line)
        if not comet and _COMET_SYSTEM.search(line):
            continue
        try:
            score = float((comet[1] if comet else line).replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            score = math.nan
        if not math.isfinite(score):
            raise InputError(f"{path}, line {number}: {line[:40]!r} is not a number such as 0.84")
        scores.append(score)
    if len(scores) != sentences:
        raise InputError(f"{path} has {len(scores)} scores for {sentences} sentences")
    return scores


def outside_metrics(runs: Sequence[Run], lower_is_better: Collection[str]) -> list[Metric]:
    """Each metric's score of a system is the mean over the sentences."""
    names = dict.fromkeys(name for run in runs for name in run.outside)
    if unknown := set(lower_is_better) - set(names):
        raise InputError(f"lower is better for {', '.join(sorted(unknown))}, which has no scores")

    def metric(name: str) -> Metric:
        def count(run: Run) -> list[tuple[float, int]]:
            if name not in run.outside:
                return [(0, 0)] * len(run.hypotheses)
            return [(score, 1) for score in run.outside[name]]

        largest = max(abs(score) for run in runs for score in run.outside.get(name, ()))
        measure = Measure(
            f"outside:{name}",
            name,
            group="quality",
            signature="the mean of the given sentence scores",
            better="lower" if name in lower_is_better else "higher",
            decimals=4 if largest < 10 else 2,
        )
        return Metric(measure, count, ratio, limits=(-np.inf, np.inf))

    return list(map(metric, names))
