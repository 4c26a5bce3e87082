"""Counts the operators that a piece of work runs, which does not depend on the device's speed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from onmt_lmm.search.compiled import TALLY

_PRODUCTS = {"mm": 0, "bmm": 0, "addmm": 1, "addmm_": 1, "baddbmm": 1}  # the left factor's place
_NO_KERNEL = ("empty", "new_empty", "_unsafe_view", "unsafe_", "_local_scalar_dense")
_READS = {"item", "tolist", "cpu", "nonzero", "__bool__", "__int__", "__float__", "__index__"}
_INDEXING = {"index", "index_put", "index_put_"}


@dataclass
class OperatorCounts:
    launches: int = 0  # operators that compute, and replays of CUDA graphs
    waits: int = 0  # times that Python reads values from the device, or blocks to upload some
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
        found = func(*args, **(kwargs or {}))
        self._counts.waits += _uploads(name, args, kwargs or {}, found)
        return found


def _uploads(name: str, args: Any, kwargs: Any, found: Any) -> bool:
    """Whether an operator blocked to copy something from the host to a GPU."""
    if not getattr(found, "is_cuda", False):
        return False
    if name in ("_to_copy", "copy_"):
        return args[name == "copy_"].is_cpu and not (kwargs.get("non_blocking") or any(args[2:]))
    if name in _INDEXING:
        return any(index is not None and index.is_cpu for index in args[1])
    return name == "lift_fresh"  # a tensor from Python's numbers


class _ReadCounter(TorchFunctionMode):
    def __init__(self, counts: OperatorCounts, device: str) -> None:
        super().__init__()
        self._counts, self._device = counts, device

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._counts.waits += func.__name__ in _READS and args[0].device.type == self._device
        return func(*args, **(kwargs or {}))


@contextmanager
def count_operators(device: str = "cpu") -> Iterator[OperatorCounts]:
    counts = OperatorCounts()
    replay = torch.cuda.CUDAGraph.replay

    def counted(graph: Any) -> None:
        counts.launches += 1
        replay(graph)

    # In inference mode a whole layer would arrive here as one operator.
    modes = _LaunchCounter(counts), _ReadCounter(counts, device)
    with patch("torch.inference_mode", torch.no_grad), modes[0], modes[1]:
        before = TALLY.item()
        with patch.object(torch.cuda.CUDAGraph, "replay", counted):
            yield counts
    counts.flops += 2 * (TALLY.item() - before)
