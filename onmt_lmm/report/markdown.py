"""The report's tables as GitHub-flavoured Markdown."""

from __future__ import annotations

import re
from collections.abc import Sequence

from onmt_lmm.evaluation.tables import Cell, Table, legend
from onmt_lmm.report.contents import result_tables, system_table, title
from onmt_lmm.report.results import Results

# Markup anywhere, and what would open a list or a rule at the start of a note.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#]|^[-+](?![\d.])|^(\d+)([.)])(?= )")


def as_markdown(results: Results) -> str:
    blocks = [f"# {_escape(title(results))}", _table(system_table(results), "##")]
    for test in results.tests:
        blocks += [f"## Test set: {_escape(test.name)}", _escape(" ".join(legend(test.evaluation)))]
        blocks += [_table(table, "###") for table in result_tables(test.evaluation).values()]
    return "\n\n".join(blocks) + "\n"


def _escape(text: str) -> str:
    return _MARKUP.sub(lambda m: f"{m[1] or ''}\\{m[2] or m[0]}", " ".join(text.split()))


def _table(table: Table, heading: str) -> str:
    rule = "|:--|" + "--:|" * (len(table.header) - 1)
    notes = [f"- {_escape(note)}" for note in table.notes]
    rows = [_row(table.header), rule, *map(_row, table.rows)]
    return "\n".join([f"{heading} {table.title}", "", *rows, "", *notes])


def _row(cells: Sequence[Cell]) -> str:
    return "| " + " | ".join(map(_cell, cells)) + " |"


def _cell(cell: Cell) -> str:
    text = f"**{_escape(cell.text)}**" if cell.best else _escape(cell.text)
    return " ".join(filter(None, (text, cell.mark, *map(_escape, cell.details))))
