"""An evaluation as plain text, in ASCII so that any terminal or pipe takes it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

from onmt_lmm.evaluation.records import Evaluation
from onmt_lmm.evaluation.tables import BETTER, DIFFERENT, WORSE, Cell, Table, legend, score_tables

_ASCII = str.maketrans({BETTER: "(+)", WORSE: "(-)", DIFFERENT: "(*)", "±": "+/-", "–": "-"})


def as_text(evaluation: Evaluation) -> str:
    blocks = [*map(table_lines, score_tables(evaluation).values()), legend(evaluation)]
    return "\n\n".join("\n".join(lines) for lines in blocks).translate(_ASCII)


def table_lines(table: Table) -> list[str]:
    head, body = _lines(table.header), [line for row in table.rows for line in _lines(row)]
    widths = [max(map(len, column)) for column in zip(*head, *body)]
    grid = [*head, ["-" * width for width in widths], *body]
    lines = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in grid)
    return [table.title, "", *lines, "", *table.notes]


def _lines(row: Sequence[Cell]) -> list[Sequence[str]]:
    """A row takes one line for its values and one for each detail."""
    cells = ((f"{cell.text} {cell.mark}".translate(_ASCII).rstrip(), *cell.details) for cell in row)
    return list(zip_longest(*cells, fillvalue=""))
