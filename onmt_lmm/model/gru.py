"""A GRU that takes its input already projected.

A character's projection is then a row of a small table, and a word's is computed once.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from onmt_lmm.model import gru_cell


class GRU(nn.Module):
    """The recurrent half of `torch.nn.GRU`. `gates` is W·x + b: reset, update and new, in turn."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.recurrent = nn.Linear(size, 3 * size)

    def step(self, gates: Tensor, hidden: Tensor) -> Tensor:
        """(..., 3H) and (..., H) to (..., H)."""
        own = self.recurrent(hidden)
        if torch.is_grad_enabled():
            return gru_cell.plain(gates, own, hidden)
        flat = (part.flatten(0, -2).to(own.dtype) for part in (gates, own, hidden))
        return gru_cell.forward(*flat)[0].view_as(hidden)

    def forward(
        self,
        sizes: list[int],
        table: Tensor,
        rows: Tensor | None = None,
        first: Tensor | None = None,
        constant: Tensor | None = None,
    ) -> Tensor:
        """All states (N, H) of B packed sequences, which start from `first` (B, H) or from zeros.

        An item's gates are its row of `table` (·, 3H), by `rows` (N,) or else in turn, plus its
        sequence's `constant` (B, 3H). They are put together a step at a time: for all characters
        of a batch at once they would outgrow the cache.
        """
        given = (table, first, constant, self.recurrent.weight, self.recurrent.bias)
        return _PackedGRU.apply(sizes, rows, *(x if x is None else x.to(table) for x in given))


class _PackedGRU(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        sizes: list[int],
        rows: Tensor | None,
        table: Tensor,
        first: Tensor | None,
        constant: Tensor | None,
        weight: Tensor,
        bias: Tensor,
    ) -> Tensor:
        ctx.sizes, ctx.rows, ctx.steps = sizes, rows is not None and rows.split(sizes), []
        hidden, states = first, []
        for inputs in ctx.rows or table.split(sizes):
            gates = table.index_select(0, inputs) if ctx.rows else inputs
            if constant is not None:
                gates = torch.add(gates, constant[: len(gates)], out=gates if ctx.rows else None)
            if hidden is None:
                before, own = (
                    gates.new_zeros(len(gates), weight.size(1)),
                    bias.repeat(len(gates), 1),
                )
            else:
                before = hidden[: len(gates)]
                own = torch.addmm(bias, before, weight.T)
            hidden, saved = gru_cell.forward(gates, own, before)
            states.append(hidden)
            ctx.steps.append((before, saved))
        ctx.save_for_backward(table, first, constant, weight)
        return torch.cat(states)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        table, first, constant, weight = ctx.saved_tensors
        # Sums over many characters, which half precision would round away.
        exact = torch.promote_types(table.dtype, torch.float32)
        d_table = torch.zeros_like(table, dtype=exact) if ctx.rows else torch.empty_like(table)
        d_constant = None if constant is None else torch.zeros_like(constant)
        d_weight, d_biases = torch.zeros_like(weight), []
        d_hidden = weight.new_zeros(ctx.sizes[0], weight.size(1))
        steps = zip(d_states.split(ctx.sizes), ctx.rows or d_table.split(ctx.sizes), ctx.steps)
        for step, (d_state, inputs, (before, saved)) in reversed([*enumerate(steps)]):
            carried = d_hidden[: len(before)]
            d_gates, d_own, kept = gru_cell.backward(carried.add_(d_state), saved)
            if step or first is not None:
                torch.addmm(kept, d_own, weight, out=carried)
                d_weight.addmm_(d_own.T, before)
            d_biases.append(d_own.sum(0))
            if ctx.rows:
                d_table.index_add_(0, inputs, d_gates.to(exact))
            else:
                inputs.copy_(d_gates)
            if d_constant is not None:
                d_constant[: len(before)].add_(d_gates)
        d_first, d_bias = None if first is None else d_hidden, torch.stack(d_biases).sum(0)
        return None, None, d_table.to(table), d_first, d_constant, d_weight, d_bias
