"""A GRU that takes its input already projected.

A character's projection is then a row of a small table, and a word's is computed once.
"""

from __future__ import annotations

from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from onmt_lmm.model.recurrent import gru_cell


class GRU(nn.Module):
    """The recurrent half of `torch.nn.GRU`. `gates` is W·x + b: reset, update and new, in turn."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.recurrent = nn.Linear(size, 3 * size)

    def step(self, gates: Tensor, hidden: Tensor) -> Tensor:
        """Returns the next state (N, H), from the gates (N, 3H) and the last state."""
        own = self.recurrent(hidden)
        if torch.is_grad_enabled():
            return gru_cell.plain(gates, own, hidden)
        return gru_cell.forward(gates.to(own.dtype), own, hidden.to(own.dtype))[0]

    def forward(
        self,
        sizes: list[int],
        table: Tensor,
        rows: Tensor | None = None,
        first: Tensor | None = None,
        constant: Tensor | None = None,
        parents: Tensor | None = None,
    ) -> Tensor:
        """All states (N, H) of B packed sequences, or with `parents` (N,) of a trie.

        They start from `first` (B, H), or from zeros. An item's gates are its row of `table`
        (·, 3H), by `rows` (N,) or else in turn, plus its sequence's `constant` (B, 3H). They are
        put together a step at a time: those of a whole batch would outgrow the cache.
        """
        absent = [None] * len(sizes)
        indices = (absent if each is None else each.split(sizes) for each in (rows, parents))
        given = (table, first, constant, self.recurrent.weight, self.recurrent.bias)
        steps = [*map(_Step, sizes, accumulate(sizes), *indices)]
        return _PackedGRU.apply(steps, *(x if x is None else x.to(table) for x in given))


class _Step(NamedTuple):
    size: int
    end: int
    rows: Tensor | None
    parents: Tensor | None

    @property
    def span(self) -> slice:
        return slice(self.end - self.size, self.end)


class _PackedGRU(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        steps: list[_Step],
        table: Tensor,
        first: Tensor | None,
        constant: Tensor | None,
        weight: Tensor,
        bias: Tensor,
    ) -> Tensor:
        hidden, states, kept, ctx.steps = first, [], list[Tensor](), steps
        for step in steps:
            size, _, rows, parents = step
            gates = table[step.span] if rows is None else table.index_select(0, rows)
            if constant is not None:
                gates = torch.add(gates, constant[:size], out=None if rows is None else gates)
            if hidden is None:
                before, own = gates.new_zeros(size, weight.size(1)), bias.repeat(size, 1)
            else:
                before = hidden[:size] if parents is None else hidden.index_select(0, parents)
                own = torch.addmm(bias, before, weight.T)
            hidden, saved = gru_cell.forward(gates, own, before)
            states.append(hidden)
            kept += before, *saved
        ctx.save_for_backward(table, first, constant, weight, *kept)
        return torch.cat(states)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        table, first, constant, weight, *kept = ctx.saved_tensors
        each = len(kept) // len(ctx.steps)
        # A row's gradient is a sum over many characters, which half precision would round away.
        d_table = torch.zeros_like(table, dtype=torch.promote_types(table.dtype, torch.float32))
        d_constant = None if constant is None else torch.zeros_like(constant)
        d_weight, d_biases = torch.zeros_like(weight), []
        d_before, parents = d_states[:0], None
        for step in reversed(ctx.steps):
            before, *saved = kept[-each:]
            del kept[-each:]
            d_after = d_states[step.span].clone()
            if parents is None:
                d_after[: len(d_before)].add_(d_before)
            else:
                d_after.index_add_(0, parents, d_before)
            d_gates, d_own, d_before = gru_cell.backward(d_after, (*saved,))
            if step.span.start or first is not None:
                d_before.addmm_(d_own, weight)
                d_weight.addmm_(d_own.T, before)
            d_biases.append(d_own.sum(0))
            if step.rows is None:
                d_table[step.span] = d_gates
            else:
                d_table.index_add_(0, step.rows, d_gates.to(d_table))
            if d_constant is not None:
                d_constant[: step.size].add_(d_gates)
            parents = step.parents
        d_first, d_bias = None if first is None else d_before, torch.stack(d_biases).sum(0)
        return None, d_table.to(table), d_first, d_constant, d_weight, d_bias
