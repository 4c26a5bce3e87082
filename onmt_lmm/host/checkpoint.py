"""Reading and writing checkpoints. Ours have one more entry, `opt.onmt_lmm`, of plain data.

It lies among the options because OpenNMT-py's tools copy those and drop keys they do not know.
"""

from __future__ import annotations

import os
import pickle
import zipfile
from argparse import Namespace
from types import SimpleNamespace
from typing import Any

import torch

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import PathLike, replacing
from onmt_lmm.text.paradigms import Paradigms

FORMAT = 1

# All that a checkpoint of OpenNMT-py's is built with, beside torch's storages.
_HARMLESS = {
    ("argparse", "Namespace"),
    ("collections", "OrderedDict"),
    ("__builtin__", "set"),
    ("__builtin__", "bytes"),
    ("_codecs", "encode"),
    ("torch._utils", "_rebuild_tensor_v2"),
    ("torch._utils", "_rebuild_parameter"),
}
# Our key as it is pickled, and the bytes that it lies within. The pickle comes before the tensors,
# and only vocabularies can come before the key in that.
_MARK, _HEAD = b"X\x08\0\0\0onmt_lmm", 1 << 25


class _Unpickler(pickle.Unpickler):
    """torch's `weights_only` cannot be taught `Namespace` before torch 2.4."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _HARMLESS:
            raise InputError(f"loading it would run {module}.{name}, which no checkpoint needs")
        return super().find_class(module, name)


def read(path: PathLike) -> dict[str, Any]:
    """A checkpoint, stock or ours, without running code from it. Its tensors are mapped."""
    unpickling = SimpleNamespace(__name__=__name__, Unpickler=_Unpickler)
    try:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("constants.pkl") for name in archive.namelist()):
                raise InputError("it is a TorchScript program")
        content = torch.load(os.fspath(path), "cpu", unpickling, weights_only=False, mmap=True)
        if not (isinstance(content["opt"], Namespace) and {"model", "vocab"} <= content.keys()):
            raise KeyError
    except InputError as error:
        raise InputError(f"{path}: {error}.") from error
    except Exception as error:  # a damaged pickle can raise anything
        cause = "not a whole checkpoint" if os.path.isfile(path) else "no such file"
        raise InputError(f"{path}: {cause}") from error
    record(content["opt"])
    return content


def write(content: dict[str, Any], path: PathLike) -> None:
    """It appears whole or not at all."""
    try:
        with replacing(path) as scratch, open(scratch, "wb") as file:
            torch.save({"opt": content["opt"], **content}, file)
            file.flush()
            os.fsync(file.fileno())
    except (OSError, RuntimeError) as error:  # torch's writer raises its own on top of the cause
        cause = error if isinstance(error, OSError) else error.__context__ or error
        raise InputError(f"cannot write {path}: {getattr(cause, 'strerror', cause)}.") from error


def is_ours(path: PathLike) -> bool:
    """Also of one that is cut off. What cannot be opened is for OpenNMT-py to report."""
    try:
        with open(path, "rb") as file:
            return _MARK in file.read(_HEAD)
    except OSError:
        return False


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
