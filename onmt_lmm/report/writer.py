"""Writes a comparison's results in every form."""

from pathlib import Path
from statistics import mean

import matplotlib as mpl
from matplotlib.backends.backend_pdf import PdfPages

from onmt_lmm.evaluation.records import Evaluation
from onmt_lmm.evaluation.tables import Table, legend, pair_table, plain_table, score_tables
from onmt_lmm.report.charts import CURVES, frequency_chart, learning_curves
from onmt_lmm.report.escaping import escape_latex, escape_markdown
from onmt_lmm.report.rendering import CHART_STYLE, TEMPLATES, render_page
from onmt_lmm.report.results import ComparisonResults, TrainedSystem
from onmt_lmm.report.word_diff import mark_errors, text_direction
from onmt_lmm.text.files import replacing, write_text


@mpl.rc_context(CHART_STYLE)
def write_report(results: ComparisonResults, folder: Path) -> None:
    write_text(folder / "results.json", results.model_dump_json(indent=1) + "\n")
    curves = {label: learning_curves(results.systems, key) for key, label in CURVES.items()}
    bars = {test.name: frequency_chart(test) for test in results.tests}
    title = f"Comparison, {results.source_language} to {results.target_language}"
    context = {
        "results": results,
        "systems": _system_table(results),
        "tables": {test.name: _result_tables(test.evaluation) for test in results.tests},
        "legend": legend,
    }
    helpers = {"mark_errors": mark_errors, "text_direction": text_direction}
    page = render_page(
        "report/templates/report.html", title, curves=curves, bars=bars, **context, **helpers
    )
    write_text(folder / "report.html", page)
    for name, escape in (("tables.md", escape_markdown), ("tables.tex", escape_latex)):
        templates = TEMPLATES.overlay(autoescape=False, finalize=escape)
        text = templates.get_template(f"report/templates/{name}").render(context, title=title)
        write_text(folder / name, text)
    with replacing(folder / "figures.pdf") as path, PdfPages(path) as pages:
        for figure in filter(None, [*curves.values(), *bars.values()]):
            pages.savefig(figure)


def _result_tables(evaluation: Evaluation) -> dict[str, Table]:
    """With only two systems, the score tables already show the one pair."""
    pairs = {"pairs": pair_table(evaluation)} if len(evaluation.systems) > 2 else {}
    return score_tables(evaluation) | pairs


def _system_table(results: ComparisonResults) -> Table:
    rows = [_system_row(system) for system in results.systems]
    notes = (
        *(f"{system.name}: {system.description}" for system in results.systems),
        *(f"{name}: trained elsewhere, on other terms" for name in results.outside),
        "Training time leaves out validation. It and the dev scores are means over seeds.",
        *([str(results.overlap)] if results.overlap else []),
        "Shared settings: " + ", ".join(f"{k} = {v}" for k, v in results.settings.items()),
    )
    return plain_table("Systems", rows[0], (row.values() for row in rows), *notes)


def _system_row(system: TrainedSystem) -> dict[str, str]:
    seconds = round(mean(run.curve[-1].seconds for run in system.runs))
    return {
        "System": system.name,
        "Parameters": f"{system.parameters:,}",
        "Width": str(system.width),
        "Seeds": str(len(system.runs)),
        "Training": f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}",
        "Best step": ", ".join(str(run.best_step) for run in system.runs),
        "Dev BLEU": f"{mean(run.dev_bleu for run in system.runs):.2f}",
        "Dev chrF3": f"{mean(run.dev_chrf3 for run in system.runs):.2f}",
    }
