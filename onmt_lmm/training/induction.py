"""The paradigms of a run, which the runs of a comparison share so that they are induced once."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from onmt_lmm.text.files import writing
from onmt_lmm.text.paradigms import Paradigms, TextSample
from onmt_lmm.training import ranks


@dataclass(frozen=True)
class Induced:
    common: Paradigms  # They list no rare word, and a checkpoint stores them.
    every: Paradigms  # They list those too, for training.


def _path(folder: str | Path, sample: TextSample, features: int) -> Path:
    words = hashlib.sha256(json.dumps(sample.counts).encode()).hexdigest()
    return Path(folder, f"paradigms-{features}-{words[:16]}.json")


def _read(path: Path) -> Induced | None:
    try:
        return TypeAdapter(Induced).validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None


def _induce(sample: TextSample, features: int, known: Paradigms | None = None) -> Induced:
    common = known or ranks.gathered(Paradigms.learn(sample, features))[0]
    return Induced(common, common.with_words(sample))


def shared_paradigms(folder: Path, sample: TextSample, features: int) -> Paradigms:
    """Induces them unless the folder has them, and leaves them there."""
    if not (found := _read(path := _path(folder, sample, features))):
        found = _induce(sample, features)
        with writing(path, binary=True) as file:
            file.write(TypeAdapter(Induced).dump_json(found))
    return found.common


def paradigms_for_run(sample: TextSample, features: int, known: Paradigms | None) -> Induced:
    """`known` are those of a checkpoint. `compare` names its shared folder in the environment."""
    folder = os.environ.get("ONMT_LMM_PARADIGMS")
    shared = _read(_path(folder, sample, features)) if folder else None
    return shared if shared and known in (None, shared.common) else _induce(sample, features, known)
