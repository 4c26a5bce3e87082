"""What the user asks of a comparison."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from onmt_lmm.corpora.bitext import data_file
from onmt_lmm.evaluation.analysers import Analyser

Options = Mapping[str, Any]  # of a stock command, as its config spells them


@dataclass(frozen=True)
class Data:
    train: Path  # each a file's path without its language
    dev: Path
    tests: Mapping[str, Path]
    languages: tuple[str, str]
    max_words: int
    other_references: Mapping[str, Sequence[Path]] = field(default_factory=dict)  # by test set

    def files(self) -> list[Path]:
        prefixes = (self.train, self.dev, *self.tests.values())
        sides = (data_file(prefix, language) for prefix in prefixes for language in self.languages)
        return [*sides, *chain(*self.other_references.values())]


@dataclass(frozen=True)
class Training:
    """What all systems share."""

    sizes: Mapping[str, Any]  # those of `sizing.Sizes` that are not left to the data, or epochs
    same_width: bool
    joint_vocab: bool
    preset: str
    schedule: str
    best_checkpoint: str
    options: Options


@dataclass(frozen=True)
class Decoding:
    beam_size: int
    length_penalties: Sequence[str]  # to choose from on dev


@dataclass(frozen=True)
class System:
    """One of `systems.KINDS`, with whatever sets this variant of it apart."""

    name: str
    kind: str
    options: Options
    merges: int | None = None  # of the target, if not the shared number
    source: str | None = None  # one of `systems.SOURCES`, if not plain BPE


@dataclass(frozen=True)
class Settings:
    out: Path
    data: Data
    systems: Sequence[System]
    seeds: int
    training: Training
    decoding: Decoding
    analyser: Analyser | None
    overwrite: bool
