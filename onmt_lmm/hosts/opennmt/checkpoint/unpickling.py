"""Loading what `torch.save` wrote, with only the classes that data is made of."""

from __future__ import annotations

import os
import pickle
import re
from argparse import Namespace
from types import FunctionType, SimpleNamespace
from typing import Any, Callable

import torch

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import PathLike, is_stream, unpacked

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
    """For torch before 2.6, whose `weights_only` cannot read options or lets code run."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _HARMLESS:
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name}")  # torch's names it so too.
        return super().find_class(module, name)


def _restrictions() -> dict[str, Any]:
    if torch.__version__ >= "2.6":
        torch.serialization.add_safe_globals([Namespace, bytes])  # type: ignore[attr-defined]
        return {"weights_only": True}
    module = SimpleNamespace(__name__=__name__, Unpickler=_Unpickler)
    return {"weights_only": False, "pickle_module": module}


def load(path: PathLike, mapped: bool = True) -> Any:
    """Mapped tensors are read when they are used, so their file must not be rewritten in place."""
    if not (os.path.isfile(path) or is_stream(path)):
        raise InputError(f"{path}: no such file")
    plain = unpacked(path)
    try:
        with open(plain, "rb") as file:
            # torch hands both of these to loaders that the restrictions do not reach.
            if not torch.serialization._is_zipfile(file):
                raise InputError("not a whole checkpoint, or one from torch before 1.6")
            if "constants.pkl" in torch._C.PyTorchFileReader(file).get_all_records():  # type: ignore[attr-defined]
                raise InputError("it is a TorchScript program")
            file.seek(0)
            return torch.load(plain if mapped else file, "cpu", mmap=mapped, **_restrictions())
    except InputError as error:
        raise InputError(f"{path}: {error}.") from error
    except Exception as error:  # A damaged pickle can raise anything.
        if name := re.search(r"GLOBAL (\S+)", str(error)):
            cause = f"loading it would run {name[1]}, which no checkpoint needs"
            raise InputError(f"{path}: {cause}.") from error
        raise InputError(f"{path}: not a whole checkpoint") from error


def with_loader(function: Any, loader: Callable[[PathLike], Any]) -> Callable[..., Any]:
    """A copy of a host's function in which `torch.load` is `loader`.

    So the file is read once, by us, and no other thread sees a changed `torch`.
    """
    own = SimpleNamespace(**{**vars(torch), "load": lambda path, **_: loader(path)})
    names = {**function.__globals__, "torch": own}
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
