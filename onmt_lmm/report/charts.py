"""Learning curves and accuracy by word frequency, as inline SVG."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from onmt_lmm.evaluation.records import Evaluation
from onmt_lmm.host.schedule import Validation
from onmt_lmm.report.markup import Html, tag
from onmt_lmm.report.results import TrainedSystem

_LEFT, _TOP, _BOTTOM, _HEIGHT = 58, 12, 262, 310
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#555555")


def _colour(system: int) -> str:
    if system < len(_COLOURS):
        return _COLOURS[system]
    return f"hsl({system * 137 % 360},60%,30%)"


class _Quantity(NamedTuple):
    label: str
    of: Callable[[Validation], float]


class _Axis:
    """Maps a range, widened to round numbers, onto pixels."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        low, high = min(values), max(values)
        high = high if high > low else low + 1
        rough = (high - low) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * times for times in (1, 2, 5, 10) if power * times >= rough)
        self.ticks = [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]
        self._start, self._end = start, end

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return self._start + share * (self._end - self._start)


def colour_key(names: Iterable[str]) -> Html:
    items = (
        tag("span", tag("i", style=f"background:{_colour(n)}"), tag("bdi", name))
        for n, name in enumerate(names)
    )
    return tag("p", *items, class_="key")


def learning_curves(systems: Sequence[TrainedSystem]) -> list[Html]:
    """Dev loss, and dev chrF where it was measured, against steps and against time."""
    longest = max(run.seconds for system in systems for run in system.runs)
    unit, seconds = ("hours", 3600) if longest > 3 * 3600 else ("minutes", 60)
    across = [
        _Quantity("steps", lambda point: point.step),
        _Quantity(f"{unit} of training", lambda point: point.seconds / seconds),
    ]
    up = [
        _Quantity("dev nats a sentence", lambda point: point.nats_per_sentence),
        _Quantity("dev chrF", lambda point: math.nan if point.chrf is None else point.chrf),
    ]
    return [chart for y in up for x in across if (chart := _curves(systems, x, y))]


def _curves(systems: Sequence[TrainedSystem], across: _Quantity, up: _Quantity) -> Html | None:
    lines = [
        (n, run, [point for point in run.curve if math.isfinite(up.of(point))])
        for n, system in enumerate(systems)
        for run in system.runs
    ]
    points = [point for _, _, curve in lines for point in curve]
    if not points:
        return None
    width = 540
    x = _Axis([0, *map(across.of, points)], _LEFT, width - 28)
    y = _Axis([*map(up.of, points)], _BOTTOM, _TOP)
    shapes = []
    for n, run, curve in lines:
        path = " ".join(f"{x(across.of(point)):.1f},{y(up.of(point)):.1f}" for point in curve)
        shapes.append(tag("polyline", points=path, stroke=_colour(n)))
        for point in curve:
            hint = f"{systems[n].name}, seed {run.seed}, step {point.step}: {up.of(point):.2f}"
            radius = 5 if point.step == run.best_step else 2
            at = {"cx": x(across.of(point)), "cy": y(up.of(point))}
            shapes.append(tag("circle", tag("title", hint), **at, r=radius, fill=_colour(n)))
    ticks = [(x(tick), f"{tick:,g}") for tick in x.ticks]
    return _chart(width, shapes, ticks, y, across.label, up.label)


def frequency_chart(evaluation: Evaluation) -> Html:
    """Word F1 in each band of training frequency, with its confidence interval."""
    bands = [measure for measure in evaluation.measures if measure.group == "frequency"]
    bars = [
        (place, n, system.name, system.scores[band.key])
        for place, band in enumerate(bands)
        for n, system in enumerate(evaluation.systems)
    ]
    width = 1100
    y = _Axis([0, *(score.high or score.value for *_, score in bars)], _BOTTOM, _TOP)
    slot = (width - _LEFT - 28) / len(bands)
    thickness = 0.8 * slot / len(evaluation.systems)
    shapes = []
    for place, n, name, score in bars:
        left, top = _LEFT + (place + 0.1) * slot + n * thickness, y(score.value)
        size = {"width": 0.9 * thickness, "height": _BOTTOM - top}
        hint = tag("title", f"{name}: {score.value:.2f}")
        shapes.append(tag("rect", hint, x=left, y=top, **size, fill=_colour(n)))
        if score.low is not None and score.high is not None:
            middle = left + 0.45 * thickness
            ends = {"y1": y(score.low), "y2": y(score.high)}
            shapes.append(tag("line", x1=middle, x2=middle, **ends, class_="interval"))
    ticks = [(_LEFT + (place + 0.5) * slot, band.label) for place, band in enumerate(bands)]
    return _chart(width, shapes, ticks, y, "times seen in training", "word F1")


def _chart(
    width: int,
    shapes: Sequence[Html],
    ticks: Sequence[tuple[float, str]],
    y: _Axis,
    across: str,
    up: str,
) -> Html:
    frame = [tag("text", text, x=at, y=_BOTTOM + 18) for at, text in ticks]
    for tick in y.ticks:
        frame.append(tag("line", x1=_LEFT, x2=width - 28, y1=y(tick), y2=y(tick)))
        frame.append(tag("text", f"{tick:,g}", x=_LEFT - 6, y=y(tick) + 4, class_="left"))
    frame.append(tag("text", across, x=(width + _LEFT - 28) / 2, y=_HEIGHT - 8))
    frame.append(tag("text", up, x=-(_TOP + _BOTTOM) / 2, y=14, transform="rotate(-90)"))
    return tag(
        "svg",
        *frame,
        *shapes,
        viewBox=f"0 0 {width} {_HEIGHT}",
        width=width,
        role="img",
        aria_label=f"{up} against {across}",
    )
