"""What we add to a checkpoint: one dictionary of plain data, `opt.onmt_lmm`.

It lies among the options because OpenNMT-py's tools copy those and drop keys they do not know.
"""

from __future__ import annotations

import os
from argparse import Namespace
from typing import Any

import torch

from onmt_lmm.errors import InputError
from onmt_lmm.text.paradigms import Paradigms

FORMAT = 1


def record(opt: Namespace) -> dict[str, Any] | None:
    """Our part of a checkpoint's options. A stock checkpoint has none."""
    found = getattr(opt, "onmt_lmm", None)
    if found is not None and found["format"] > FORMAT:
        raise InputError(
            f"this checkpoint has format {found['format']}, and the installed onmt-lmm reads "
            f"formats up to {FORMAT}. Upgrade onmt-lmm."
        )
    return found


def paradigms(opt: Namespace) -> Paradigms | None:
    """Those of a model with `-lmm_paradigms`."""
    stored = (record(opt) or {}).get("paradigms")
    return stored and Paradigms(**stored)


def stored_options(path: str) -> Namespace:
    """A checkpoint's options. Its weights are mapped, not read."""
    try:
        return torch.load(path, map_location="cpu", mmap=True, weights_only=False)["opt"]
    except Exception as error:  # a damaged pickle can raise anything
        cause = "not a whole checkpoint" if os.path.isfile(path) else "no such file"
        raise InputError(f"{path}: {cause}") from error


def is_ours(path: str) -> bool:
    """What cannot be read is not ours: OpenNMT-py reports it in its own way."""
    try:
        return "onmt_lmm" in stored_options(path)
    except InputError:
        return False
