"""The state that a step of decoding hands to the next, which its caller never looks into."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import is_dataclass
from typing import Any, Callable, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

from onmt_lmm.data.layout import Grid

# A tensor with a row for each hypothesis, or a tuple or dict of states. Any other value, such as a
# dataclass, is shared by all rows.
State = Any


def map_tensors(state: State, change: Callable[[Tensor], Any], shared: bool = True) -> State:
    """The state with each tensor changed, or unless `shared` only those that have its rows."""
    if isinstance(state, Tensor):
        return change(state)
    if isinstance(state, tuple):
        return getattr(state, "_make", tuple)([map_tensors(x, change, shared) for x in state])
    if isinstance(state, dict):
        return {name: map_tensors(part, change, shared) for name, part in state.items()}
    if shared and is_dataclass(state) and not isinstance(state, type):
        return type(state)(**map_tensors(vars(state), change))
    return state


def select_rows(state: State, rows: Tensor | slice) -> State:
    if isinstance(rows, slice):
        return map_tensors(state, lambda tensor: tensor[rows], shared=False)
    return map_tensors(state, lambda tensor: tensor.index_select(0, rows), shared=False)


def concatenated(states: Sequence[State]) -> State:
    """The rows of all these, in turn."""
    first = states[0]
    if isinstance(first, tuple):
        return getattr(first, "_make", tuple)(map(concatenated, zip(*states)))
    return torch.cat([*states]) if isinstance(first, Tensor) else first


class Past(Protocol):
    """Looks back from each of N words over its sentence, in training and in search alike."""

    def total(self, values: Tensor) -> Tensor:
        """The sum of the values (N, D) of the words before each."""

    def window(self, values: Tensor, size: int) -> Tensor:
        """(N, size, D): each word's own values and then those before it, or zeros."""


class WholePast(NamedTuple):
    """For all the words of some sentences at once."""

    grid: Grid

    def total(self, values: Tensor) -> Tensor:
        return self.grid.items(pad(self.grid.padded(values).cumsum(1), (0, 0, 1, -1)))

    def window(self, values: Tensor, size: int) -> Tensor:
        table = pad(self.grid.padded(values), (0, 0, size - 1, 0)).flatten(0, 1)
        own = self.grid.places + (self.grid.rows + 1) * (size - 1)
        places = own[:, None] - torch.arange(size, device=own.device)
        return table.index_select(0, places.flatten()).unflatten(0, places.shape)


class StepPast:
    """For one word of each prefix. `after` is the next step's `before`, in the order of calls."""

    def __init__(self, before: tuple[Tensor, ...]) -> None:
        self._before = iter(before)
        self.after: tuple[Tensor, ...] = ()

    def total(self, values: Tensor) -> Tensor:
        total = next(self._before, None)
        if total is None:
            total = torch.zeros_like(values)
        self.after += (total + values,)
        return total

    def window(self, values: Tensor, size: int) -> Tensor:
        earlier = next(self._before, None)
        if earlier is None:
            earlier = values.new_zeros(len(values), size, values.size(1))
        self.after += (torch.cat([values[:, None], earlier[:, :-1]], 1),)
        return self.after[-1]
