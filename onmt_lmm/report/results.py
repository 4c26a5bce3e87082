"""What a comparison found: all that its report shows, stored as `results.json`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from onmt_lmm.evaluation.records import Evaluation
from onmt_lmm.training.progress import Validation

FORMAT = 2  # of results.json
REPORT_FILES = ("results.json", "report.html", "tables.md", "tables.tex", "figures.pdf")


# The scores of a run that diverged are NaN or infinite, which would otherwise be stored as null.
class RunSummary(BaseModel, ser_json_inf_nan="constants"):
    """One system, trained with one seed."""

    seed: int
    config: str  # for onmt_train, relative to the comparison's folder
    best_step: int
    length_penalty: str  # chosen on dev
    dev_bleu: float
    dev_chrf3: float
    curve: list[Validation]


class TrainedSystem(BaseModel):
    name: str
    description: str
    width: int
    parameters: int
    runs: list[RunSummary]


class ScoredTestSet(BaseModel, ser_json_inf_nan="constants"):
    name: str
    sources: Sequence[str]
    references: Sequence[str]
    other_references: Sequence[Sequence[str]] = ()
    translations: dict[str, list[str]]  # by system, from its first seed
    evaluation: Evaluation  # over all seeds


class Contamination(BaseModel):
    """Counts the training pairs whose source or target is also in dev or a test set."""

    left_out: int
    trained_on: int  # by models that are older than a test set, or of format 1

    def __str__(self) -> str:
        text = f"Training pairs left out for a sentence of dev or a test set: {self.left_out:,}."
        if self.trained_on:
            text += (
                f" The models were already trained on {self.trained_on:,} such pairs, which raises"
                " their scores. A new folder would leave them out."
            )
        return text


class ComparisonResults(BaseModel):
    format: int = FORMAT
    source_language: str
    target_language: str
    settings: dict[str, Any]  # what the systems share, such as train_pairs: 16441
    systems: list[TrainedSystem]  # the first is the baseline
    tests: list[ScoredTestSet]
    outside: list[str] = []  # systems whose translations were given
    overlap: Contamination | None = None  # Format 1 did not count it.
