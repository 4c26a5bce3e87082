"""Reading checkpoints, stock or ours, without running code from them, and writing them whole."""

from __future__ import annotations

import os
import pickle
from argparse import Namespace
from types import SimpleNamespace
from typing import Any

import torch

from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.checkpoint.record import record_of
from onmt_lmm.hosts.opennmt.options import flags
from onmt_lmm.text.files import PathLike, is_stream, unpacked, writing

# All that a checkpoint of OpenNMT-py's is built with, beside torch's storages.
_HARMLESS = {
    ("argparse", "Namespace"),
    ("collections", "OrderedDict"),
    *((module, name) for module in ("__builtin__", "builtins") for name in ("set", "bytes")),
    ("_codecs", "encode"),
    ("torch", "Size"),
    ("torch", "device"),
    *(("torch", name) for name, value in vars(torch).items() if isinstance(value, torch.dtype)),
    ("torch._utils", "_rebuild_tensor_v2"),
    ("torch._utils", "_rebuild_parameter"),
}


class _Unpickler(pickle.Unpickler):
    """torch's `weights_only` cannot be taught `Namespace` before torch 2.4."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _HARMLESS:
            raise InputError(f"loading it would run {module}.{name}, which no checkpoint needs")
        return super().find_class(module, name)


def _load(path: PathLike) -> Any:
    """Any file of `torch.save`'s that holds only data. Its tensors are mapped."""
    if not (os.path.isfile(path) or is_stream(path)):
        raise InputError(f"{path}: no such file")
    plain, unpickling = unpacked(path), SimpleNamespace(__name__=__name__, Unpickler=_Unpickler)
    try:
        if "constants.pkl" in torch._C.PyTorchFileReader(plain).get_all_records():  # type: ignore[attr-defined]
            raise InputError("it is a TorchScript program")
        return torch.load(plain, "cpu", unpickling, weights_only=False, mmap=True)
    except InputError as error:
        raise InputError(f"{path}: {error}.") from error
    except Exception as error:  # A damaged pickle can raise anything.
        raise InputError(f"{path}: not a whole checkpoint") from error


def read(path: PathLike, weights: bool = True) -> dict[str, Any]:
    """Unless `weights`, it may be a stock checkpoint whose weights are in a safetensors file."""
    content, needed = _load(path), {"opt", "vocab", *["model"] * weights}
    whole = isinstance(content, dict) and needed <= content.keys()
    if not (whole and isinstance(content["opt"], Namespace)):
        raise InputError(f"{path}: not a whole checkpoint")
    record_of(content["opt"])
    return content


def verify(path: PathLike) -> None:
    """Raises unless it is safe for the host to unpickle a checkpoint and the files it names."""
    opt = read(path, weights=False)["opt"]
    for name in ("pre_word_vecs_enc", "pre_word_vecs_dec"):
        if os.path.isfile(vectors := getattr(opt, name, None) or ""):
            _load(vectors)


def is_ours(path: PathLike) -> bool:
    """A file that is not there is left for the host to report."""
    return os.path.isfile(path) and record_of(read(path, weights=False)["opt"]) is not None


def write(content: dict[str, Any], path: PathLike) -> None:
    if record := record_of(content["opt"]):
        left_out = {"onmt_lmm_plan", *flags.TRAINING}
        options = {k: v for k, v in vars(content["opt"]).items() if k not in left_out}
        content = {**content, "opt": Namespace(**{**options, "onmt_lmm": record.stored()})}
    with writing(path, binary=True) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # torch's writer raises its own on top of the cause.
            raise error.__context__ or error from None
