"""An evaluation laid out as tables, ready to be written as text, HTML, Markdown or LaTeX."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from onmt_lmm.evaluation.records import ALPHA, Estimate, Evaluation, Measure

BETTER, WORSE, DIFFERENT = "▲", "▼", "◆"
_TITLES = {
    "quality": "Translation quality",
    "vocabulary": "Open vocabulary",
    "rare": "Accuracy on unseen and rare words",
    "frequency": "Word F1 by frequency in training",
    "copying": "Length, repeats and copying",
}


@dataclass(frozen=True)
class Cell:
    text: str
    mark: str = ""  # BETTER, WORSE or DIFFERENT, if significantly so
    best: bool = False
    details: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[Cell, ...]
    rows: tuple[tuple[Cell, ...], ...]  # the first cell of each names it
    notes: tuple[str, ...] = ()


_UNDEFINED = Cell("–")


def plain_table(
    title: str, header: Iterable[str], rows: Iterable[Iterable[str]], *notes: str
) -> Table:
    return Table(title, tuple(map(Cell, header)), tuple(tuple(map(Cell, r)) for r in rows), notes)


def legend(evaluation: Evaluation, intervals: bool = True) -> list[str]:
    """Returns the lines that explain the score tables."""
    lines = [f"{evaluation.sentences:,} sentences; {evaluation.significance}."]
    if intervals:
        lines.append("Brackets hold 95% confidence intervals. A dash means nothing to measure.")
    several = any(len(s.scores["bleu"].runs) > 1 for s in evaluation.systems)
    if several:
        lines.append(
            "Scores are means over training seeds, ± their standard deviation. The bootstrap"
            " allows for the variation between seeds."
        )
    if len(evaluation.systems) > 1:
        lines.append(
            f"{BETTER} better than, {WORSE} worse than, {DIFFERENT} different from"
            f" {evaluation.systems[0].name} at p < {ALPHA}, not corrected for multiple tests."
        )
        if not several:
            lines.append("Each system is one trained model: the tests leave out the seed's effect.")
    return lines


def score_tables(evaluation: Evaluation) -> dict[str, Table]:
    """Returns a table for each group of measures, with tests against the first system."""
    tables = {}
    for group, title in _TITLES.items():
        if measures := [m for m in evaluation.measures if m.group == group]:
            names = [Cell(system.name) for system in evaluation.systems]
            rows = tuple(zip(names, *(_column(evaluation, measure) for measure in measures)))
            tables[group] = Table(title, _header("System", measures), rows, _notes(measures))
    return tables


def pair_table(evaluation: Evaluation) -> Table:
    """Returns the differences between every two systems on the main measures."""
    measures = [
        measure
        for measure in evaluation.measures
        if measure.group == "quality" or measure.key in ("rare_recall", "rare_f1")
    ]
    rows = []
    for other, own in combinations(evaluation.systems, 2):
        cells = [Cell(f"{own.name} vs {other.name}")]
        for measure in measures:
            ours, theirs = own.scores.get(measure.key), other.scores.get(measure.key)
            if not (ours and theirs):
                cells.append(_UNDEFINED)
                continue
            gain, p = ours.value - theirs.value, ours.p_values.get(other.name)
            text = f"{gain:+.{measure.decimals}f}"
            cells.append(Cell(text, _mark(measure, gain, p), details=_p_text(p)))
        rows.append(tuple(cells))
    note = (
        "The first system's score minus the second's. The marks compare the first with the second."
    )
    return Table("Every pair", _header("Systems", measures), tuple(rows), (note,))


def _header(first: str, measures: Sequence[Measure]) -> tuple[Cell, ...]:
    sizes = [() if m.support is None else (f"n = {m.support:,}",) for m in measures]
    return (Cell(first), *(Cell(m.label, details=size) for m, size in zip(measures, sizes)))


def _notes(measures: Sequence[Measure]) -> tuple[str, ...]:
    labels: dict[str, list[str]] = {}
    for measure in measures:
        labels.setdefault(measure.signature, []).append(measure.label)
    return tuple(f"{', '.join(names)}: {signature}" for signature, names in labels.items())


def _column(evaluation: Evaluation, measure: Measure) -> list[Cell]:
    estimates = [system.scores.get(measure.key) for system in evaluation.systems]
    values = {round(each.value, measure.decimals) for each in estimates if each}
    choose = max if measure.better == "higher" else min
    best = choose(values) if measure.better and len(values) > 1 else None
    baseline = estimates[0]

    def number(value: float) -> str:
        return f"{value:.{measure.decimals}f}"

    def cell(own: Estimate) -> Cell:
        text = number(own.value) + ("" if own.spread is None else f" ± {number(own.spread)}")
        p = own.p_values.get(evaluation.systems[0].name)
        mark = _mark(measure, own.value - baseline.value, p) if baseline else ""
        bounds = ", ".join(number(bound) for bound in (own.low, own.high) if bound is not None)
        details = (f"[{bounds}]", *_p_text(p)) if bounds else ()
        return Cell(text, mark, round(own.value, measure.decimals) == best, details)

    return [cell(each) if each else _UNDEFINED for each in estimates]


def _mark(measure: Measure, gain: float, p: float | None) -> str:
    if p is None or p >= ALPHA:
        return ""
    if measure.better is None:
        return DIFFERENT
    return BETTER if (gain > 0) == (measure.better == "higher") else WORSE


def _p_text(p: float | None) -> tuple[str, ...]:
    if p is None:
        return ()
    return ("p < 0.001" if p < 0.001 else f"p = {p:.3f}",)
