"""A GRU that takes its input already projected.

A character's projection is then a row of a small table, and a word's is computed once.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from onmt_lmm.model.recurrent import gru_cell


class GRU(nn.Module):
    """The recurrent half of `torch.nn.GRU`. `gates` is W·x + b: reset, update and new, in turn."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.recurrent = nn.Linear(size, 3 * size)

    def step(self, gates: Tensor, hidden: Tensor) -> Tensor:
        """Returns the next state (N, H), from the gates (N, 3H) and the last state."""
        return gru_cell.next_state(gates, self.recurrent(hidden), hidden)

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
        hidden = gates.new_zeros(sizes[0], self.size) if first is None else first.to(gates)
        rows, states = None if parents is None else parents.split(sizes), list[Tensor]()
        for depth, step in enumerate(gates.split(sizes)):
            if rows and depth:
                hidden = hidden.index_select(0, rows[depth])
            elif len(step) < len(hidden):
                hidden = hidden[: len(step)]
            states.append(hidden := self.step(step, hidden))
        return torch.cat(states)
