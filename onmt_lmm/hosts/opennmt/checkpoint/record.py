"""Our part of a checkpoint, `opt.onmt_lmm`: a `Record` in a run, and plain data in a file.

It lies among the options because OpenNMT-py's tools copy those and drop keys they do not know.
"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from onmt_lmm.config import ModelConfig, TrainingConfig, build
from onmt_lmm.data.lengths import LengthLimit
from onmt_lmm.data.tags import Tags
from onmt_lmm.errors import refuse_later_format
from onmt_lmm.hosts.opennmt.checkpoint.migration import migrated
from onmt_lmm.hosts.opennmt.data.tokenisation import known_parts
from onmt_lmm.inference.sentences import TextStyle
from onmt_lmm.text.dictionary import Dictionary
from onmt_lmm.text.paradigms import Paradigms
from onmt_lmm.training.progress import Progress, Validation

FORMAT = 3


@dataclass
class Record:
    model: ModelConfig
    training: TrainingConfig
    tokenisation: Mapping[str, Any] = field(default_factory=dict)  # see `tokenisation.capture`
    paradigms: Paradigms | None = None
    beginnings: Mapping[str, int] = field(default_factory=dict)  # of the lexicon, with counts
    dictionary: Dictionary = field(default_factory=dict)
    lengths: LengthLimit = field(default_factory=LengthLimit)
    tags: Sequence[Tags] = ()  # of the training corpora
    style: TextStyle = field(default_factory=TextStyle)
    progress: Progress = field(default_factory=Progress)
    format: int = FORMAT  # of the file that it was read from

    def stored(self) -> dict[str, Any]:
        named = {"lengths": self.lengths._asdict(), "tags": [each._asdict() for each in self.tags]}
        return {**asdict(self), **named, "style": self.style._asdict(), "format": FORMAT}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Record:
        family, progress = stored["model"]["family"], stored["progress"]
        validations = [Validation(**each) for each in progress["validations"]]
        return cls(
            model=build(ModelConfig, family, stored["model"], "older"),
            training=build(TrainingConfig, family, stored["training"], "older"),
            tokenisation=known_parts(stored["tokenisation"]),
            paradigms=stored["paradigms"] and Paradigms(**stored["paradigms"]),
            beginnings=stored.get("beginnings", {}),
            dictionary=stored.get("dictionary", {}),
            lengths=LengthLimit(**stored["lengths"]),
            tags=[Tags(**each) for each in stored["tags"]],
            style=TextStyle(**stored.get("style", {})),
            format=stored["format"],
            progress=Progress(**{**progress, "validations": validations}),
        )


def record_of(opt: Namespace) -> Record | None:
    """The record among a run's or a checkpoint's options. A stock one has none."""
    found = getattr(opt, "onmt_lmm", None)
    if isinstance(found, dict):
        refuse_later_format("this checkpoint", found["format"], FORMAT)
        opt.onmt_lmm = found = Record.restored(migrated(found, opt))
    return found
