"""A self-contained page of sections, and tables for it. It has no script and loads nothing."""

from __future__ import annotations

from collections.abc import Sequence

from onmt_lmm.evaluation.tables import BETTER, WORSE, Cell, Table
from onmt_lmm.report.markup import Html, tag
from onmt_lmm.report.style import STYLE

_META = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy"'
    " content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_SHADES = {BETTER: "better", WORSE: "worse"}


def document(title: str, sections: Sequence[tuple[str, Sequence[Html]]]) -> str:
    links = (tag("a", name, href=f"#s{n}") for n, (name, _) in enumerate(sections))
    body = tag(
        "body",
        tag("h1", title),
        tag("nav", *links),
        *(
            tag("section", tag("h2", name), *parts, id=f"s{n}")
            for n, (name, parts) in enumerate(sections)
        ),
    )
    head = tag("head", _META, tag("title", title), tag("style", Html(STYLE)))
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def table_parts(table: Table) -> list[Html]:
    head = tag("thead", tag("tr", *(_cell("th", cell) for cell in table.header)))
    grid = tag("table", head, tag("tbody", *map(_row, table.rows)))
    notes = tag("ul", *(tag("li", note) for note in table.notes), class_="notes")
    return [tag("h3", table.title), tag("div", grid, class_="scores"), notes]


def _row(cells: Sequence[Cell]) -> Html:
    return tag("tr", _cell("th", cells[0]), *(_cell("td", cell) for cell in cells[1:]))


def _cell(kind: str, cell: Cell) -> Html:
    text = tag("b", cell.text) if cell.best else cell.text
    details = (tag("small", detail) for detail in cell.details)
    return tag(kind, f"{cell.mark} ".lstrip(), text, *details, class_=_SHADES.get(cell.mark))
