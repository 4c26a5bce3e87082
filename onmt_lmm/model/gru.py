"""A GRU that takes its input already projected.

A character's projection is then a row of a small table, and a word's is computed once.
"""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable


class GRU(nn.Module):
    """The recurrent half of `torch.nn.GRU`. `gates` is W·x + b: reset, update and new, in turn."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.recurrent = nn.Linear(size, 3 * size)

    def step(self, gates: Tensor, hidden: Tensor) -> Tensor:
        """(..., 3H) and (..., H) to (..., H)."""
        size = hidden.size(-1)
        switches, new = gates.split([2 * size, size], -1)
        own_switches, own_new = self.recurrent(hidden).split([2 * size, size], -1)
        reset, update = torch.sigmoid(switches + own_switches).chunk(2, -1)
        new = torch.tanh(torch.addcmul(new, reset, own_new))
        return new + update * (hidden - new)

    def forward(self, gates: Tensor, first: Tensor, sizes: list[int]) -> Tensor:
        """All states (N, H) of packed sequences, from gates (N, 3H) and first states (B, H)."""
        return packed_gru(gates, first, sizes, self.recurrent.weight, self.recurrent.bias)


def packed_gru(
    gates: Tensor, first: Tensor, sizes: list[int], weight: Tensor, bias: Tensor
) -> Tensor:
    return _PackedGRU.apply(sizes, gates, *(x.to(gates.dtype) for x in (first, weight, bias)))


def _spans(sizes: list[int]) -> list[slice]:
    return [slice(end - size, end) for size, end in zip(sizes, accumulate(sizes))]


class _PackedGRU(torch.autograd.Function):
    """`GRU.step` in a loop, with the weight's gradient taken in one product after it."""

    @staticmethod
    def forward(
        ctx: Any, sizes: list[int], gates: Tensor, hidden: Tensor, weight: Tensor, bias: Tensor
    ) -> Tensor:
        size = hidden.size(1)
        saved = torch.empty_like(gates)  # reset, update, and the recurrent part of new
        new, before, after = (gates.new_empty(len(gates), size) for _ in range(3))
        for span in _spans(sizes):
            hidden = before[span].copy_(hidden[: span.stop - span.start])
            own = torch.addmm(bias, hidden, weight.T, out=saved[span])
            own[:, : 2 * size].add_(gates[span, : 2 * size]).sigmoid_()
            reset, update, own_new = own.chunk(3, 1)
            torch.addcmul(gates[span, 2 * size :], reset, own_new, out=new[span]).tanh_()
            hidden = torch.lerp(new[span], hidden, update, out=after[span])
        ctx.sizes = sizes
        ctx.save_for_backward(saved, new, before, weight)
        return after

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_after: Tensor) -> tuple[Tensor | None, ...]:
        saved, new, before, weight = ctx.saved_tensors
        d_gates, d_new = torch.empty_like(saved), torch.empty_like(new)
        d_carried = new.new_zeros(ctx.sizes[0], new.size(1))
        aten = torch.ops.aten
        for span in reversed(_spans(ctx.sizes)):
            reset, update, own_new = saved[span].chunk(3, 1)
            d_reset, d_update, d_own_new = d_gates[span].chunk(3, 1)
            d_hidden = d_carried[: span.stop - span.start].add_(d_after[span])
            kept = d_hidden * update
            aten.tanh_backward(d_hidden - kept, new[span], grad_input=d_new[span])
            aten.sigmoid_backward(d_new[span] * own_new, reset, grad_input=d_reset)
            aten.sigmoid_backward(
                (before[span] - new[span]).mul_(d_hidden), update, grad_input=d_update
            )
            torch.mul(d_new[span], reset, out=d_own_new)
            torch.addmm(kept, d_gates[span], weight, out=d_hidden)
        d_weight, d_bias = d_gates.T @ before, d_gates.sum(0)
        d_gates[:, -new.size(1) :] = d_new  # the input's part of new does not pass the reset gate
        return None, d_gates, d_carried, d_weight, d_bias
