"""The HTML page of a comparison."""

from __future__ import annotations

from onmt_lmm.evaluation.tables import legend
from onmt_lmm.report.charts import colour_key, frequency_chart, learning_curves
from onmt_lmm.report.contents import result_tables, system_table, title
from onmt_lmm.report.document import document, table_parts
from onmt_lmm.report.markup import Html, tag
from onmt_lmm.report.results import HeldOutSet, Results
from onmt_lmm.report.translations import side_by_side


def as_html(results: Results) -> str:
    languages = results.source_language, results.target_language
    sections = [
        *((f"Scores on {test.name}", _scores(test)) for test in results.tests),
        ("Training", _training(results)),
        *((f"Translations of {t.name}", [side_by_side(t, *languages)]) for t in results.tests),
    ]
    return document(title(results), sections)


def _scores(test: HeldOutSet) -> list[Html]:
    evaluation = test.evaluation
    parts = [tag("p", " ".join(legend(evaluation)))]
    for group, table in result_tables(evaluation).items():
        parts += table_parts(table)
        if group == "frequency":
            parts += [colour_key(s.name for s in evaluation.systems), frequency_chart(evaluation)]
    return parts


def _training(results: Results) -> list[Html]:
    return [
        *table_parts(system_table(results)),
        tag("h3", "Learning curves"),
        tag("p", "One line for each seed. A large dot is the checkpoint chosen on dev."),
        colour_key(system.name for system in results.systems),
        *learning_curves(results.systems),
    ]
