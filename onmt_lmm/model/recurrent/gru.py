"""A GRU that takes its input already projected.

A character's projection is then a row of a small table, and a word's is computed once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Optional

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from onmt_lmm.model.recurrent import gru_cell
from onmt_lmm.model.recurrent.probe import Probed, Random

# For each step, which of the last step's rows it goes on from. None stands for the first rows.
_Parents = Sequence[Optional[Tensor]]


class GRU(Probed):
    """The recurrent half of `torch.nn.GRU`. `gates` is W·x + b: reset, update and new, in turn."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.recurrent = nn.Linear(size, 3 * size)

    def step(self, gates: Tensor, hidden: Tensor) -> Tensor:
        """Returns the next state (N, H), from the gates (N, 3H) and the last state."""
        own = self.recurrent(hidden)
        if torch.is_grad_enabled() and not own.is_cuda:
            return gru_cell.plain(gates, own, hidden)
        return gru_cell.forward(gates.to(own.dtype), own, hidden.to(own.dtype))[0]

    def forward(
        self,
        sizes: list[int],
        gates: Tensor,
        first: Tensor | None = None,
        parents: Tensor | None = None,
    ) -> Tensor:
        """All states (N, H) of B packed sequences, or with `parents` (N,) of a trie.

        They start from `first` (B, H), or from zeros.
        """
        first = gates.new_zeros(sizes[0], self.size) if first is None else first
        later = [None] * len(sizes) if parents is None else parents.split(sizes)
        run = self._by_hand if self.may_go_fast() else self._stepwise
        return run(sizes, [None, *later[1:]], gates, first)

    def _stepwise(
        self, sizes: list[int], parents: _Parents, gates: Tensor, first: Tensor
    ) -> Tensor:
        states = [first]
        for step, rows in zip(gates.split(sizes), parents):
            states.append(self.step(step, _before(states[-1], len(step), rows)))
        return torch.cat(states[1:])

    def _by_hand(self, sizes: list[int], parents: _Parents, gates: Tensor, first: Tensor) -> Tensor:
        given = first, self.recurrent.weight, self.recurrent.bias
        return _PackedGRU.apply(sizes, parents, gates, *(each.to(gates) for each in given))

    def probe(self, random: Random) -> Sequence[Tensor]:
        parents = None, torch.tensor([1, 0, 1]), None
        given = [2, 3, 1], parents, random(6, 3 * self.size), random(2, self.size)
        return self._by_hand(*given), self._stepwise(*given)


def _before(states: Tensor, size: int, parents: Tensor | None) -> Tensor:
    return states[:size] if parents is None else states.index_select(0, parents)


class _PackedGRU(torch.autograd.Function):
    """Autograd would take the weights' gradients at every step. Here each is one product."""

    @staticmethod
    def forward(
        ctx: Any,
        sizes: list[int],
        parents: _Parents,
        gates: Tensor,
        first: Tensor,
        weight: Tensor,
        bias: Tensor,
    ) -> Tensor:
        states, saved, ctx.sizes, ctx.parents = [first], list[Tensor](), sizes, parents
        for step, rows in zip(gates.split(sizes), parents):
            before = _before(states[-1], len(step), rows)
            after, cell = gru_cell.forward(step, torch.addmm(bias, before, weight.T), before)
            states.append(after)
            saved += before, *cell
        ctx.save_for_backward(weight, *saved)
        return torch.cat(states[1:])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        weight, *saved = ctx.saved_tensors
        each, d_afters = len(saved) // len(ctx.sizes), d_states.clone().split(ctx.sizes)
        d_gates, d_owns = [], []
        for step in reversed(range(len(d_afters))):
            cell = saved[step * each + 1 : (step + 1) * each]
            d_gate, d_own, d_before = gru_cell.backward(d_afters[step], (*cell,))
            d_before.addmm_(d_own, weight)
            if ctx.parents[step] is not None:
                d_afters[step - 1].index_add_(0, ctx.parents[step], d_before)
            elif step:
                d_afters[step - 1][: len(d_before)].add_(d_before)
            d_gates.append(d_gate)
            d_owns.append(d_own)
        d_own = torch.cat(d_owns[::-1])
        del d_owns
        d_weight = d_own.T @ torch.cat(saved[::each])
        return None, None, torch.cat(d_gates[::-1]), d_before, d_weight, d_own.sum(0)
