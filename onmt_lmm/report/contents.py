"""The tables that every form of the report holds."""

from __future__ import annotations

from statistics import mean

from onmt_lmm.evaluation.records import Evaluation
from onmt_lmm.evaluation.tables import Table, pair_table, plain_table, score_tables
from onmt_lmm.report.results import Results, TrainedSystem


def title(results: Results) -> str:
    return f"Comparison, {results.source_language} to {results.target_language}"


def system_table(results: Results) -> Table:
    """What each system is and what it cost."""
    header = ("System", "Parameters", "Width", "Seeds", "Training", "Best step")
    rows = map(_system_row, results.systems)
    notes = (
        *(f"{system.name}: {system.description}" for system in results.systems),
        "Training time leaves out validation. It and the dev scores are means over seeds.",
        *([results.overlap.note] if results.overlap else []),
        "Shared settings: " + ", ".join(f"{k} = {v}" for k, v in results.settings.items()),
    )
    return plain_table("Systems", (*header, "Dev BLEU", "Dev chrF3"), rows, *notes)


def _system_row(system: TrainedSystem) -> list[str]:
    seconds = round(mean(run.seconds for run in system.runs))
    return [
        system.name,
        f"{system.parameters:,}",
        str(system.width),
        str(len(system.runs)),
        f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}",
        ", ".join(str(run.best_step) for run in system.runs),
        f"{mean(run.dev_bleu for run in system.runs):.2f}",
        f"{mean(run.dev_chrf3 for run in system.runs):.2f}",
    ]


def result_tables(evaluation: Evaluation) -> dict[str, Table]:
    """By group of measures. With two systems, the one pair is in those tables already."""
    tables = score_tables(evaluation)
    if len(evaluation.systems) > 2:
        tables["pairs"] = pair_table(evaluation)
    return tables
