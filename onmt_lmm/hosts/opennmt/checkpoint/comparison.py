"""Whether checkpoints can be averaged or used as an ensemble."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from onmt_lmm.config import ModelConfig, TrainingConfig, build
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.checkpoint import storage
from onmt_lmm.hosts.opennmt.checkpoint.record import Record, record_of
from onmt_lmm.hosts.opennmt.data.tokenisation import capture, refuse_streams, training_tags
from onmt_lmm.text.rare import digest


def described(opt: Namespace) -> Record:
    """The record of any checkpoint. A stock one's subword models must lie where they did."""
    if record := record_of(opt):
        return record
    refuse_streams(vars(opt))
    return Record(
        build(ModelConfig, "", {}),
        build(TrainingConfig, "", {}),
        capture(opt),
        tags=training_tags(opt),
    )


def _meanings(stored: dict[str, Any]) -> dict[str, object]:
    record, vocab = described(stored["opt"]), stored["vocab"]
    model, files = record.model, record.tokenisation["files"]
    protects = model.protect_words and (model.spelled or not model.source.tokenised)
    return {
        "units": (model.spelled, model.by_word, model.src_units, model.src_compose),
        "word splits": protects,
        "settings of -lmm_copy": model.lmm_copy,
        "settings of -lmm_dictionary": model.lmm_dictionary,
        "source vocabulary": [
            [*map(digest, v)] for v in (vocab["src"], *vocab.get("src_feats", ()))
        ],
        "characters" if model.spelled else "target vocabulary": vocab["tgt"],
        "subword models": {k: v for k, v in files.items() if k[:3] == "src" or not model.spelled},
        "feature patterns": record.paradigms and (record.paradigms, bool(model.lmm_stems)),
    }


def read_alike(paths: Sequence[str], purpose: str) -> list[dict[str, Any]]:
    """Checkpoints in which each id means the same."""
    first, *others = every = [*map(storage.read, paths)]
    for path, other in zip(paths[1:], others):
        for (name, ours), theirs in zip(_meanings(first).items(), _meanings(other).values()):
            if ours != theirs:
                raise InputError(f"{paths[0]} and {path} cannot be {purpose}: their {name} differ.")
    return every
