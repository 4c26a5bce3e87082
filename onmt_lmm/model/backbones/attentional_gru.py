"""A GRU that attends to the source and is fed what it found (Luong et al. 2015)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Callable, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from onmt_lmm.data.layout import Grid, Packing
from onmt_lmm.model.attention import Merge, Source, layer_norm, padding_mask
from onmt_lmm.model.backbones.attention_loop import AttentionLoop
from onmt_lmm.model.backbones.base import Attended
from onmt_lmm.model.backbones.probe import Random, ways_agree
from onmt_lmm.model.recurrent.gru import GRU
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import concatenated, select_rows

_T = TypeVar("_T")


class GRUState(NamedTuple):
    hidden: Tensor  # (N, H)
    fed: Tensor  # (N, H) the last attentional vector


class AttentionalGRU(nn.Module):
    """A `Backbone`. `AttentionLoop` takes the place of its steps where it gives the same."""

    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        size = shape.hidden
        self.scale = size**-0.5 if shape.norm else 1.0
        self.input_norm = layer_norm(shape.embedding, shape.norm)
        self.source_norm = layer_norm(size, shape.norm)
        self.query_norm = layer_norm(size, shape.norm)
        self.first = nn.Linear(size, size)
        self.input = nn.Linear(shape.embedding, 3 * size)
        self.feed = nn.Linear(size, 3 * size, bias=False)
        self.gru = GRU(size)
        self.key = nn.Linear(size, size, bias=False)
        self.merge = Merge(size, size, shape.norm)
        self.dropout = nn.Dropout(shape.dropout)
        self._probed, self._agreed = (
            list[int](),
            False,
        )  # the ids of the layers then, and the verdict

    def read(self, memory: Tensor, lengths: Tensor) -> Source:
        values = self.source_norm(memory)
        return Source(self.key(values) * self.scale, values, padding_mask(memory, lengths))

    def project(self, words: Tensor) -> Tensor:
        return self.input(self.dropout(self.input_norm(words)))

    def start(self, source: Source) -> GRUState:
        """It starts from the source's mean, which every kind of encoder can give."""
        real = (~source.padding).to(source.values.dtype)
        mean = (real / real.sum(-1, keepdim=True)) @ source.values
        hidden = torch.tanh(self.first(mean[:, 0]))
        return GRUState(hidden, torch.zeros_like(hidden))

    def with_room(self, state: GRUState, words: int) -> GRUState:
        return state

    def step(
        self, inputs: Tensor, state: GRUState, source: Source, grid: Grid | None = None
    ) -> tuple[GRUState, Attended]:
        hidden = self.advance(inputs, state)
        attended = self.attend(hidden, source, grid)
        return GRUState(hidden, attended.vector), attended

    def advance(self, inputs: Tensor, state: GRUState) -> Tensor:
        """The next hidden state (N, H), which is fed the last attentional vector."""
        return self.gru.step(inputs + self.feed(state.fed), state.hidden)

    def attend(self, queries: Tensor, source: Source, grid: Grid | None) -> Attended:
        queries = self.query_norm(queries)
        scores = torch.bmm(grid.padded(queries) if grid else queries[:, None], source.keys.mT)
        weights = scores.masked_fill(source.padding, -torch.inf).softmax(-1)
        found = torch.bmm(weights, source.values), weights
        context, weights = (grid.items(part) if grid else part.squeeze(1) for part in found)
        return Attended(self.dropout(self.merge(queries, context)), context, weights)

    def forward(self, words: Tensor, source: Source, packing: Packing) -> Attended:
        if self.may_go_fast():
            return self._by_hand(self.project(words), source, packing)
        return self.unrolled(self.step, self.project(words), source, packing)._replace(weights=None)

    def unrolled(
        self,
        step: Callable[..., tuple[GRUState, _T]],
        inputs: Tensor,
        source: Source,
        packing: Packing,
    ) -> _T:
        """What a function like `step` finds for each of the packed words."""
        state, found = self.start(source), []
        for words in inputs.split(packing.sizes):
            if len(words) < len(state.hidden):  # the sentences that have ended come last
                source, state = select_rows((source, state), slice(len(words)))
            state, outputs = step(words, state, source)
            found.append(outputs)
        return concatenated(found)

    def may_go_fast(self) -> bool:
        """It is probed again whenever a layer has been replaced."""
        if not torch.is_grad_enabled():  # `AttentionLoop` gains little but in the backward pass.
            return False
        if (layers := [*map(id, self.modules())]) != self._probed:
            self._probed, self._agreed = layers, ways_agree(self, type(self)._both_ways)
        return self._agreed

    def _both_ways(self, random: Random) -> Sequence[Tensor]:
        size, packing = self.gru.size, Packing.of([range(3), range(2)])
        given = random(5, 3 * size), self.read(random(2, 3, size), torch.tensor([2, 3])), packing
        ways = self._by_hand(*given), self.unrolled(self.step, *given)
        return [torch.cat(attended[:2]) for attended in ways]

    def _by_hand(self, inputs: Tensor, source: Source, packing: Packing) -> Attended:
        layers = (self.feed, self.gru, self.query_norm, self.merge)
        weights = (weight for layer in layers for weight in layer.parameters())
        given = (inputs, self.start(source).hidden, source.keys, source.values, *weights)
        dropout_mask = self.dropout(inputs.new_ones(len(inputs), inputs.size(1) // 3))
        with torch.autocast("cuda" if inputs.is_cuda else "cpu", enabled=False):
            tensors = (part.to(inputs) for part in given)
            return Attended(*AttentionLoop.apply(packing, source.padding, dropout_mask, *tensors))
