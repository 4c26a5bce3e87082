"""The HTML page. It has no script and loads nothing."""

from __future__ import annotations

from collections.abc import Sequence

from onmt_lmm.evaluation.tables import BETTER, WORSE, Cell, Table, legend
from onmt_lmm.experiment.report.charts import colour_key, frequency_chart, learning_curves
from onmt_lmm.experiment.report.contents import result_tables, system_table, title
from onmt_lmm.experiment.report.markup import Html, tag
from onmt_lmm.experiment.report.style import STYLE
from onmt_lmm.experiment.report.translations import side_by_side
from onmt_lmm.experiment.results import HeldOutSet, Results

_META = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy"'
    " content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_SHADES = {BETTER: "better", WORSE: "worse"}


def as_html(results: Results) -> str:
    languages = results.source_language, results.target_language
    sections = [
        *((f"Scores on {test.name}", _scores(test)) for test in results.tests),
        ("Training", _training(results)),
        *((f"Translations of {t.name}", [side_by_side(t, *languages)]) for t in results.tests),
    ]
    links = (tag("a", name, href=f"#s{n}") for n, (name, _) in enumerate(sections))
    body = tag(
        "body",
        tag("h1", title(results)),
        tag("nav", *links),
        *(
            tag("section", tag("h2", name), *parts, id=f"s{n}")
            for n, (name, parts) in enumerate(sections)
        ),
    )
    head = tag("head", _META, tag("title", title(results)), tag("style", Html(STYLE)))
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _scores(test: HeldOutSet) -> list[Html]:
    evaluation = test.evaluation
    parts = [tag("p", " ".join(legend(evaluation)))]
    for group, table in result_tables(evaluation).items():
        parts += _table(table)
        if group == "frequency":
            parts += [colour_key(s.name for s in evaluation.systems), frequency_chart(evaluation)]
    return parts


def _training(results: Results) -> list[Html]:
    return [
        *_table(system_table(results)),
        tag("h3", "Learning curves"),
        tag("p", "One line for each seed. A large dot is the checkpoint chosen on dev."),
        colour_key(system.name for system in results.systems),
        *learning_curves(results.systems),
    ]


def _table(table: Table) -> list[Html]:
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
