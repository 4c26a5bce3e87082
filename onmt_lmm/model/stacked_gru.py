"""The paper's flat baseline: three GRU layers, with attention after the first (§4.3)."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from onmt_lmm.data.layout import Packing
from onmt_lmm.model.attention import Source, layer_norm
from onmt_lmm.model.backbones.attentional_gru import AttentionalGRU, GRUState
from onmt_lmm.model.recurrent.gru import GRU
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import select_rows

_UPPER_LAYERS = 2


class TokenStep(NamedTuple):
    output: Tensor  # (B, H)
    attention: Tensor  # (B, L)
    state: Tensor  # (B, ·, H) the first layer's `GRUState`, and then the other layers' states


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
        self.layers = nn.ModuleList(_Layer(size) for _ in range(_UPPER_LAYERS))
        self.norm = layer_norm(size, shape.norm)
        self.dropout = nn.Dropout(shape.dropout)

    def _above(self, below: Tensor, output: Tensor) -> Tensor:
        return below + self.dropout(output) if self.residual else self.dropout(output)

    def start(self, source: Source) -> Tensor:
        hidden, zeros = self.rnn.start(source)
        return torch.stack([hidden, zeros, *[zeros] * _UPPER_LAYERS], 1)

    def step(self, inputs: Tensor, state: Tensor, source: Source) -> TokenStep:
        """Advances each sentence by one embedded token (B, E)."""
        hidden, fed, *upper = state.unbind(1)
        first, attended = self.rnn.step(self.rnn.project(inputs), GRUState(hidden, fed), source)
        output, states = attended.vector, [*first]
        for layer, before in zip(self.layers, upper):
            states.append(layer.gru.step(layer.input(output), before))
            output = self._above(output, states[-1])
        assert attended.weights is not None
        return TokenStep(self.norm(output), attended.weights, torch.stack(states, 1))

    def forward(self, inputs: Tensor, source: Source, packing: Packing) -> Tensor:
        """The outputs (N, H) for whole sentences of packed, embedded tokens (N, E)."""
        output = self.rnn(inputs, select_rows(source, packing.order), packing).vector
        for layer in self.layers:
            output = self._above(output, layer.gru(packing.sizes, layer.input(output)))
        return self.norm(output)
