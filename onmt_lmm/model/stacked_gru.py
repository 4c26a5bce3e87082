"""The paper's flat baseline: three GRU layers, with attention after the first (§4.3)."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from onmt_lmm.model.attention import AttentionalGRU, Source, State, layer_norm
from onmt_lmm.model.gru import GRU
from onmt_lmm.model.layout import Packing
from onmt_lmm.model.shape import DecoderShape

UPPER_LAYERS = 2


class Stacked(NamedTuple):
    output: Tensor  # (B, 1, H)
    weights: Tensor  # (B, 1, L)
    state: State  # of the first layer, (B, 1, H)
    upper: Tensor  # (B, UPPER_LAYERS, H)


class _Layer(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.input = nn.Linear(size, 3 * size)
        self.gru = GRU(size)


class StackedGRU(nn.Module):
    """The first layer is the LMM's word GRU, so that the two differ only in what follows it."""

    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        size = shape.hidden
        self.residual = shape.norm
        self.rnn = AttentionalGRU(shape)
        self.layers = nn.ModuleList(_Layer(size) for _ in range(UPPER_LAYERS))
        self.norm = layer_norm(size, shape.norm)
        self.dropout = nn.Dropout(shape.dropout)

    def _above(self, below: Tensor, output: Tensor) -> Tensor:
        return below + self.dropout(output) if self.residual else self.dropout(output)

    def step(self, inputs: Tensor, source: Source, state: State, upper: Tensor) -> Stacked:
        """Go on from `state` and `upper` by one embedded token (B, 1, E)."""
        hidden = self.rnn.recur(self.rnn.gates(inputs), state)
        attended = self.rnn.attend(hidden, source)
        output, lasts = attended.vector, []
        for layer, before in zip(self.layers, upper.unbind(1)):
            lasts.append(layer.gru.step(layer.input(output[:, 0]), before).unsqueeze(1))
            output = self._above(output, lasts[-1])
        state = State(hidden, attended.vector)
        return Stacked(self.norm(output), attended.weights, state, torch.cat(lasts, 1))

    def forward(self, inputs: Tensor, source: Source, packing: Packing) -> Tensor:
        """The outputs (N, H) for whole sentences of packed, embedded tokens (N, E)."""
        output, _ = self.rnn(inputs, source.select(packing.order), packing)
        for layer in self.layers:
            output = self._above(output, layer.gru(packing.sizes, layer.input(output)))
        return self.norm(output)
