"""Sentence scores that an outside metric, such as COMET, has written to a file."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.metrics import Metric, ratio
from onmt_lmm.evaluation.records import Measure, Run
from onmt_lmm.text.files import PathLike, read_lines

# comet-score prints a line for each sentence of each system, and then one for each system.
_COMET_SENTENCE = re.compile(r"(.*) Segment \d+ score: (\S+)")
_HEADING = re.compile(r"(?i)(?!nan$|inf)[a-z]")
_THOUSANDS = re.compile(r"\D?[1-9]\d{0,2},\d{3}")
_COMET_SYSTEM = re.compile(r" score: \S+$|^Predictions saved in: ")


def read_sentence_scores(
    path: PathLike, sentences: int, hypothesis_path: PathLike | None = None
) -> list[float]:
    """Reads a number from each line, under an optional heading, or what `comet-score` printed.

    If that holds several systems, `hypothesis_path` chooses one.
    """
    systems: dict[str, dict[int, str]] = {}  # each score as it is written, by its line
    lines = "\n".join(read_lines(path)).rstrip().splitlines()
    headed = len(lines) == sentences + 1 and _HEADING.match(lines[0])
    for number, line in enumerate(lines, 1):
        if comet := _COMET_SENTENCE.fullmatch(line):
            systems.setdefault(comet[1], {})[number] = comet[2]
        elif not (_COMET_SYSTEM.search(line) or (headed and number == 1)):
            systems.setdefault("", {})[number] = line.strip('"')
    found = {name: _scores(written, path) for name, written in systems.items()}
    names = list(systems)
    if len(names) > 1:
        wanted = Path(hypothesis_path or "")
        same = [name for name in names if Path(name).resolve() == wanted.resolve()]
        names = same or [name for name in names if Path(name).name == wanted.name]
        if len(names) != 1:
            raise InputError(f"{path} scores {', '.join(systems)}. Which is {hypothesis_path}?")
    scores = found[names[0]] if names else []
    if len(scores) != sentences:
        raise InputError(f"{path} has {len(scores)} scores for {sentences} sentences")
    return scores


def _scores(written: Mapping[int, str], path: PathLike) -> list[float]:
    """A comma is a decimal mark, unless the file as a whole suggests that it is something else."""
    scores = [_score(text, path, line) for line, text in written.items()]
    if not (commas := {line: text for line, text in written.items() if "," in text}):
        return scores
    wholes = [text.partition(",")[0] for text in commas.values()]
    if any("." in text for text in written.values()):
        doubt = "has a comma where other lines have a point"
    elif all(map(_THOUSANDS.fullmatch, commas.values())):
        doubt = "may have a decimal comma or a thousands separator"
    elif wholes[2:] and wholes in (
        [str(n + first) for n in range(len(scores))] for first in (0, 1)
    ):
        doubt = "seems to be a line's number and its score"
    else:
        return scores
    line, text = next(iter(commas.items()))
    raise InputError(f"{path}, line {line}: {text!r} {doubt}. Write each score alone, as in 0.84.")


def _score(text: str, path: PathLike, line: int) -> float:
    with suppress(ValueError):
        if math.isfinite(score := float(text.replace("\N{MINUS SIGN}", "-").replace(",", "."))):
            return score
    raise InputError(f"{path}, line {line}: {text[:40]!r} is not a number such as 0.84")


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
