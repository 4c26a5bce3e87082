"""The paper's flat baseline: three GRU layers, with attention after the first (§4.3)."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from onmt_lmm.model.attention import AttentionalGRU, Source, State, layer_norm
from onmt_lmm.model.shape import DecoderShape

UPPER_LAYERS = 2


class Stacked(NamedTuple):
    output: Tensor  # (B, T, H)
    weights: Tensor  # (B, T, L)
    state: State  # of the first layer, (B, 1, H)
    upper: Tensor  # (B, UPPER_LAYERS, H)


class StackedGRU(nn.Module):
    """The first layer is the LMM's word GRU, so that the two differ only in what follows it."""

    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        size = shape.hidden
        self.residual = shape.norm
        self.rnn = AttentionalGRU(shape)
        self.layers = nn.ModuleList(
            nn.GRU(size, size, batch_first=True) for _ in range(UPPER_LAYERS)
        )
        self.norm = layer_norm(size, shape.norm)
        self.dropout = nn.Dropout(shape.dropout)

    def forward(self, inputs: Tensor, source: Source, state: State, upper: Tensor) -> Stacked:
        """Go on from `state` and `upper` over embedded tokens (B, T, E)."""
        steps = []
        for gates in self.rnn.gates(inputs).split(1, dim=1):
            hidden = self.rnn.recur(gates, state)
            steps.append(self.rnn.attend(hidden, source))
            state = State(hidden, steps[-1].vector)
        output = torch.cat([step.vector for step in steps], 1)
        lasts = []
        for layer, first in zip(self.layers, upper.unbind(1)):
            above, last = layer(output, first.unsqueeze(0).to(output.dtype).contiguous())
            output = output + self.dropout(above) if self.residual else self.dropout(above)
            lasts.append(last[0])
        weights = torch.cat([step.weights for step in steps], 1)
        return Stacked(self.norm(output), weights, state, torch.stack(lasts, 1))
