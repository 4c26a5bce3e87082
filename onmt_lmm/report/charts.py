"""The figures of a comparison: learning curves, and accuracy by word frequency."""

from __future__ import annotations

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from onmt_lmm.report.rendering import CHART_STYLE, COLOURS
from onmt_lmm.report.results import ScoredTestSet, TrainedSystem

CURVES = {"nats_per_sentence": "dev nats a sentence", "chrf": "dev chrF"}
_PALETTE = (*COLOURS, *mpl.color_sequences["tab20b"])


def _colour(system: int) -> object:
    return _PALETTE[system % len(_PALETTE)]


def _add_legend(figure: Figure, artists: dict) -> None:
    labels = [f" {name}" for name in artists]  # Matplotlib hides a label that begins with _.
    figure.legend(artists.values(), labels, loc="outside right upper")


@mpl.rc_context(CHART_STYLE)
def learning_curves(systems: Sequence[TrainedSystem], measure: str) -> Figure | None:
    """Plots one of `CURVES` against steps and against time. Returns None if no run has a value."""
    figure = Figure(figsize=(9, 3))
    by_step, by_time = figure.subplots(1, 2, sharey=True)
    lines = {}
    for number, system in enumerate(systems):
        for run in system.runs:
            points = [(p.step, p.seconds / 60, getattr(p, measure)) for p in run.curve]
            steps, minutes, values = np.array(points, float).T
            best = steps == run.best_step
            if np.isfinite(values).any():
                for axes, x in ((by_step, steps), (by_time, minutes)):
                    (lines[system.name],) = axes.plot(x, values, ".-", color=_colour(number))
                    axes.scatter(x[best], values[best], s=60, color=_colour(number))
    by_step.set(xlabel="steps", ylabel=CURVES[measure], xlim=0)
    by_time.set(xlabel="minutes of training", xlim=0)
    if not lines:
        return None
    _add_legend(figure, lines)
    return figure


@mpl.rc_context(CHART_STYLE)
def frequency_chart(test: ScoredTestSet) -> Figure | None:
    """Plots word F1 in each band of training frequency, with its confidence interval."""
    bands = [measure for measure in test.evaluation.measures if measure.group == "frequency"]
    if not bands:
        return None
    figure = Figure(figsize=(9, 3))
    axes, systems, bars = figure.subplots(), test.evaluation.systems, {}
    width = 0.8 / len(systems)
    for number, system in enumerate(systems):
        scores = [system.scores[band.key] for band in bands]
        values, lows, highs = np.array([(s.value, s.low, s.high) for s in scores], float).T
        x = np.arange(len(bands)) - 0.4 + (number + 0.5) * width
        bars[system.name] = axes.bar(x, values, 0.9 * width, color=_colour(number))
        axes.vlines(x, lows, highs, color="black", linewidth=1)
    axes.set_xticks(range(len(bands)), [band.label for band in bands])
    axes.set(xlabel="times seen in training", ylabel="word F1", title=test.name)
    _add_legend(figure, bars)
    return figure
