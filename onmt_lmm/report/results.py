"""What a comparison found: all that its report shows, stored as `results.json`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.records import Evaluation
from onmt_lmm.host.schedule import Validation
from onmt_lmm.text.files import write_text

FORMAT = 2


@dataclass(frozen=True)
class TrainedRun:
    """One system, trained with one seed."""

    seed: int
    config: str  # for onmt_train, relative to the comparison's folder
    best_step: int
    length_penalty: str  # chosen on dev
    dev_bleu: float
    dev_chrf3: float
    curve: tuple[Validation, ...]

    @property
    def seconds(self) -> float:
        return self.curve[-1].seconds


@dataclass(frozen=True)
class TrainedSystem:
    name: str
    description: str  # one line for people
    width: int
    parameters: int
    runs: tuple[TrainedRun, ...]


@dataclass(frozen=True)
class HeldOutSet:
    """A test set, with every system's translations and scores."""

    name: str
    sources: tuple[str, ...]
    references: tuple[str, ...]
    translations: Mapping[str, tuple[str, ...]]  # by system, from its first seed
    evaluation: Evaluation  # over all seeds
    other_references: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True)
class Overlap:
    """Counts the training pairs whose source or target is also in dev or a test set."""

    left_out: int
    trained_on: int  # because the models are older than a test set, or of format 1

    @property
    def note(self) -> str:
        note = f"Training pairs left out for a sentence of dev or a test set: {self.left_out:,}."
        if self.trained_on:
            note += (
                f" The models were already trained on {self.trained_on:,} such pairs, which raises"
                " their scores. A new folder would leave them out."
            )
        return note


@dataclass(frozen=True)
class Results:
    source_language: str
    target_language: str
    settings: Mapping[str, object]  # what the systems share, such as train_pairs: 16441
    systems: tuple[TrainedSystem, ...]  # the first is the baseline
    tests: tuple[HeldOutSet, ...]
    overlap: Overlap | None = None  # format 1 did not count it

    def write(self, path: Path) -> None:
        text = json.dumps({"format": FORMAT, **asdict(self)}, indent=1, ensure_ascii=False)
        write_text(path, text + "\n")

    @classmethod
    def read(cls, path: Path) -> Results:
        try:
            data = json.loads(path.read_bytes())
            if (found := data["format"]) <= FORMAT:
                return cls(
                    data["source_language"],
                    data["target_language"],
                    data["settings"],
                    tuple(map(_system, data["systems"])),
                    tuple(map(_held_out_set, data["tests"])),
                    Overlap(**data["overlap"]) if data.get("overlap") else None,
                )
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not the results of a comparison: {error!r}") from error
        raise InputError(f"{path} has format {found}, and this version reads format {FORMAT}")


def _system(data: Mapping[str, Any]) -> TrainedSystem:
    runs = tuple(
        TrainedRun(**{**run, "curve": tuple(map(Validation.restored, run["curve"]))})
        for run in data["runs"]
    )
    return TrainedSystem(**{**data, "runs": runs})


def _held_out_set(data: Mapping[str, Any]) -> HeldOutSet:
    return HeldOutSet(
        data["name"],
        tuple(data["sources"]),
        tuple(data["references"]),
        {name: tuple(lines) for name, lines in data["translations"].items()},
        Evaluation.from_json(data["evaluation"]),
        tuple(map(tuple, data.get("other_references", ()))),
    )
