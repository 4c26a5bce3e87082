"""Replaying steps of search from CUDA graphs, since a GPU would wait for each small launch."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from dataclasses import is_dataclass
from typing import Any, Callable, NamedTuple, TypeVar

import torch
from torch import Tensor

from onmt_lmm.data.capture import capture
from onmt_lmm.data.transfer import out_of_memory
from onmt_lmm.log import note
from onmt_lmm.model.state import map_tensors

_Result = TypeVar("_Result")
_MOST_GRAPHS = 256


def _flatten(value: Any, tensors: list[Tensor], key: list[Any]) -> None:
    """Lists a value's tensors as `map_tensors` meets them, and all else that tells it apart."""
    if isinstance(value, Tensor):
        tensors.append(value)
        key += value.shape, value.dtype
    elif isinstance(value, (tuple, dict)) or is_dataclass(value):
        key.append(type(value))
        named = value if isinstance(value, (tuple, dict)) else vars(value)
        for part in named.values() if isinstance(named, dict) else named:
            _flatten(part, tensors, key)
    else:
        key.append(value)


class _Graph(NamedTuple):
    graph: Any
    inputs: list[Tensor]
    result: Any
    size: int  # in bytes, of the inputs


class Replay:
    """Calls a step directly the first time that it sees its shapes, and from a graph after that.

    A step is a function of its arguments alone. Its result is overwritten by its next call.
    """

    def __init__(self, device: torch.device, room: int) -> None:
        """The graphs used last are kept, while their inputs fit in `room` bytes."""
        self._stream, self._room = torch.cuda.Stream(device), room
        self._graphs: OrderedDict[tuple, _Graph | None] = OrderedDict()
        self._failed = False

    def __call__(self, step: Callable[..., _Result], *arguments: Any) -> _Result:
        if self._failed:
            return step(*arguments)
        tensors: list[Tensor] = []
        _flatten(arguments, tensors, parts := [step])
        if (key := (*parts,)) not in self._graphs:
            self._graphs[key] = None
            return step(*arguments)  # This also loads its kernels, which a capture may not do.
        self._graphs.move_to_end(key)
        if known := self._graphs[key]:
            by_type = defaultdict(list)  # Those of one type are copied in one launch.
            for own, given in zip(known.inputs, tensors):
                if own is not given:
                    by_type[own.dtype, own.stride() == given.stride()].append((own, given))
            for pairs in by_type.values():
                torch._foreach_copy_([own for own, _ in pairs], [given for _, given in pairs])
        else:
            self._forget()
            try:
                known = self._graphs[key] = self._captured(step, arguments)
            except RuntimeError as error:
                if out_of_memory(error):
                    raise  # The batch will be split.
                note(f"going on without CUDA graphs: {str(error).splitlines()[0]}")
                self._failed = True
                return step(*arguments)
        known.graph.replay()
        return known.result

    def _forget(self) -> None:
        size = sum(each.size for each in self._graphs.values() if each)
        while len(self._graphs) > _MOST_GRAPHS or size > self._room:
            _, oldest = self._graphs.popitem(last=False)
            size -= oldest.size if oldest else 0

    def _captured(self, step: Callable[..., Any], arguments: tuple) -> _Graph:
        own, inputs = map_tensors(arguments, Tensor.clone), list[Tensor]()
        _flatten(own, inputs, [])
        usual = torch.cuda.current_stream()
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            graph, result = capture(lambda: step(*own))
        usual.wait_stream(self._stream)
        return _Graph(graph, inputs, result, sum(each.nbytes for each in inputs))
