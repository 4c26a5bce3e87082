"""Streams, and CUDA graphs that record operators with their numbers and addresses.

A capture leaves no trace: what it wrote is put back, and what it made holds rubbish until a replay.
A replay spoils what later graphs of its pool made, which on a GPU may lie in its scratch memory.
"""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from torch.autograd.grad_mode import inference_mode
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves, tree_map_only

from onmt_lmm.bench.stand_in import kernels


class Stream:
    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def wait_stream(self, other: Stream) -> None:
        """Everything on every stream has already happened."""

    def synchronize(self) -> None:
        refuse("wait for a stream")


class _Now:
    default = stream = Stream()
    graph: CUDAGraph | None = None  # the one that is being captured
    sync_debug_mode: int | str = 0


_numbers = count(1)
_pools: dict[tuple[int, int], WeakSet[CUDAGraph]] = defaultdict(WeakSet)


def capturing() -> CUDAGraph | None:
    return _Now.graph


def refuse(what: str) -> None:
    if _Now.graph:
        raise RuntimeError(f"operation not permitted when stream is capturing: {what}")


def _memory(storage: torch.UntypedStorage, dtype: torch.dtype = torch.uint8) -> Tensor:
    """A tensor of the CPU at a storage's address, which does not keep that alive."""
    size = storage.nbytes() // dtype.itemsize
    raw = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
    return torch.frombuffer(raw, dtype=dtype, count=size) if size else torch.empty(0, dtype=dtype)


def _by_address(tensor: Tensor) -> Tensor:
    if not (tensor.is_cuda and tensor.numel()):
        return tensor.clone() if tensor.is_cpu else torch.empty(tensor.shape, dtype=tensor.dtype)
    memory = _memory(tensor.untyped_storage(), tensor.dtype)
    return memory.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _tensors(value: Any) -> list[Tensor]:
    return [each for each in tree_leaves(value) if isinstance(each, Tensor)]


@contextmanager
def _unseen() -> Iterator[None]:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), inference_mode():
        yield


class CUDAGraph:
    def __init__(self) -> None:
        self.reset()

    def __del__(self) -> None:
        if self._ready and _Now.graph:
            _Now.graph._invalid = True

    def reset(self) -> None:
        self._steps: list[tuple[Any, Any, Any, dict[int, Tensor]]] = []
        # By the identity of a storage: those made in the capture, and those made before it.
        self._made: dict[int, tuple[torch.UntypedStorage, torch.dtype]] = {}
        self._borrowed: dict[int, StorageWeakRef] = {}
        self._before: dict[int, tuple[Tensor, Tensor]] = {}
        self._ready = self._invalid = False

    def capture_begin(self, pool: Any = None, capture_error_mode: str = "global") -> None:
        refuse("begin a second capture")
        if _Now.stream is _Now.default:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        if self._ready:
            raise RuntimeError("This CUDAGraph instance already owns a captured graph.")
        self._pool, self._number = pool or graph_pool_handle(), next(_numbers)
        self._stream, self._random = _Now.stream, torch.get_rng_state()
        _pools[self._pool].add(self)
        _Now.graph = self

    def borrow(self, tensors: Iterable[Tensor]) -> None:
        """Notes an operator's tensors on the device, before it runs."""
        if _Now.stream is not self._stream:
            refuse("work on another stream")
        for storage in (tensor.untyped_storage() for tensor in tensors):
            if storage._cdata not in self._made and storage._cdata not in self._borrowed:
                self._borrowed[storage._cdata] = StorageWeakRef(storage)
                self._before[storage._cdata] = _memory(storage), _memory(storage).clone()

    def record(self, operator: Any, args: Any, kwargs: Any, found: Any) -> None:
        if operator.is_view or torch.Tag.inplace_view in operator.tags:
            return
        outputs = {}
        for place, tensor in enumerate(_tensors(found)):
            storage = tensor.untyped_storage()
            if storage._cdata not in self._made and storage._cdata not in self._borrowed:
                self._made[storage._cdata] = storage, tensor.dtype
                outputs[place] = _by_address(tensor)
        args, kwargs = tree_map_only(Tensor, _by_address, (args, kwargs))
        self._steps.append((operator, args, kwargs, outputs))

    def capture_end(self) -> None:
        if _Now.graph is not self or _Now.stream is not self._stream:
            raise RuntimeError("Capture must end on the same stream it began on.")
        _Now.graph, self._ready = None, True
        with _unseen():
            for key, (memory, before) in vars(self).pop("_before").items():
                if not self._borrowed[key].expired():
                    memory.copy_(before)
            self._spoil()
            torch.set_rng_state(self._random)
        if self._invalid:
            raise RuntimeError("operation failed due to a previous error: a graph was destroyed")

    def _spoil(self) -> None:
        for storage, dtype in self._made.values():
            if torch._C._storage_Use_Count(storage._cdata) > 1:
                _memory(storage, dtype).fill_(torch.nan if dtype.is_floating_point else 0)

    def replay(self) -> None:
        refuse("replay a graph")
        if not self._ready:
            raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
        if any(reference.expired() for reference in self._borrowed.values()):
            raise RuntimeError("a stale address: the graph uses a tensor that has been freed")
        with _unseen():
            for other in _pools[self._pool]:
                if other._number > self._number:
                    other._spoil()
            for operator, args, kwargs, outputs in self._steps:
                found = _tensors(kernels.run(operator, args, kwargs))
                for place, output in outputs.items():
                    output.copy_(found[place])

    def pool(self) -> tuple[int, int]:
        return self._pool


def graph_pool_handle() -> tuple[int, int]:
    return 0, next(_numbers)


def _set_stream(stream: Stream) -> None:
    _Now.stream = stream


@contextmanager
def _on_stream(stream: Stream | None) -> Iterator[None]:
    before, _Now.stream = _Now.stream, stream or _Now.stream
    try:
        yield
    finally:
        _Now.stream = before


# What takes the place of each of these names in `torch.cuda`.
API = {
    "CUDAGraph": CUDAGraph,
    "Stream": Stream,
    "current_stream": lambda *_, **__: _Now.stream,
    "default_stream": lambda *_, **__: _Now.default,
    "get_sync_debug_mode": lambda: _Now.sync_debug_mode,
    "graph_pool_handle": graph_pool_handle,
    "is_current_stream_capturing": lambda: _Now.graph is not None,
    "set_stream": _set_stream,
    "set_sync_debug_mode": lambda mode: setattr(_Now, "sync_debug_mode", mode),
    "stream": _on_stream,
    "synchronize": lambda *_, **__: refuse("wait for the device"),
}
