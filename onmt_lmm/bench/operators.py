"""Counts the operators that a piece of work runs, which does not depend on the device's speed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

_PRODUCTS = {"mm": 0, "bmm": 0, "addmm": 1, "addmm_": 1, "baddbmm": 1}  # the left factor's place
_NO_KERNEL = ("empty", "new_empty", "_unsafe_view", "unsafe_", "_local_scalar_dense")
_WAITS = {"item", "tolist", "cpu", "nonzero", "__bool__", "__int__", "__float__", "__index__"}


@dataclass
class OperatorCounts:
    launches: int = 0  # operators that compute
    waits: int = 0  # times that Python reads a tensor's values
    flops: int = 0  # of matrix products


class _LaunchCounter(TorchDispatchMode):
    def __init__(self, counts: OperatorCounts) -> None:
        super().__init__()
        self._counts = counts

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        self._counts.launches += not (func.is_view or name.startswith(_NO_KERNEL))
        if name in _PRODUCTS:
            left, right = args[_PRODUCTS[name] :][:2]
            self._counts.flops += 2 * left.numel() * right.size(-1)
        return func(*args, **(kwargs or {}))


class _WaitCounter(TorchFunctionMode):
    def __init__(self, counts: OperatorCounts) -> None:
        super().__init__()
        self._counts = counts

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._counts.waits += func.__name__ in _WAITS
        return func(*args, **(kwargs or {}))


@contextmanager
def count_operators() -> Iterator[OperatorCounts]:
    counts = OperatorCounts()
    # In inference mode a whole layer would arrive here as one operator.
    with patch("torch.inference_mode", torch.no_grad), _LaunchCounter(counts), _WaitCounter(counts):
        yield counts
