"""The report's tables as LaTeX floats, without intervals and p-values, to fit a page."""

from __future__ import annotations

from collections.abc import Sequence

from onmt_lmm.evaluation.tables import BETTER, DIFFERENT, WORSE, Cell, Table, legend
from onmt_lmm.report.contents import result_tables, system_table
from onmt_lmm.report.results import Results

_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # arguments to a row's \\
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar\allowbreak{}",
        "±": r"$\pm$",
        BETTER: r"$\blacktriangle$",
        WORSE: r"$\blacktriangledown$",
        DIFFERENT: r"$\blacklozenge$",
    }
)


def as_latex(results: Results) -> str:
    systems = system_table(results)
    blocks = [r"% Needs \usepackage{amssymb,booktabs,graphicx}", _table(systems, systems.title)]
    for test in results.tests:
        reading = " ".join(legend(test.evaluation, intervals=False))
        for table in result_tables(test.evaluation).values():
            blocks.append(_table(table, f"{table.title} on {test.name}. {reading}"))
    return "\n\n".join(blocks) + "\n"


def _escape(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES).replace("--", "-{}-")


def _table(table: Table, caption: str) -> str:
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{_escape(caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        r"\toprule",
        _row(table.header),
        r"\midrule",
        *map(_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\par\smallskip\footnotesize\raggedright",
        *(rf"{_escape(note)}\par" for note in table.notes),
        r"\end{table}",
    ]
    return "\n".join(lines)


def _row(cells: Sequence[Cell]) -> str:
    return " & ".join(map(_cell, cells)) + r" \\"


def _cell(cell: Cell) -> str:
    text = rf"\textbf{{{_escape(cell.text)}}}" if cell.best else _escape(cell.text)
    return rf"{_escape(cell.mark)}\,{text}" if cell.mark else text
