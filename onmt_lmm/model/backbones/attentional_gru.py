"""A GRU that attends to the source and is fed what it found (Luong et al. 2015)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from onmt_lmm.data.layout import Grid, Packing
from onmt_lmm.model.attention import Merge, Source, layer_norm, padding_mask
from onmt_lmm.model.backbones.attention_loop import AttentionLoop
from onmt_lmm.model.backbones.base import Attended, Query
from onmt_lmm.model.recurrent.gru import GRU
from onmt_lmm.model.recurrent.probe import Probed, Random
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import select_rows


class GRUState(NamedTuple):
    hidden: Tensor  # (N, H)
    fed: Tensor  # (N, H) the last attentional vector


class AttentionalGRU(Probed):
    """A `Backbone`."""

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
        self,
        inputs: Tensor,
        state: GRUState,
        source: Source,
        grid: Grid | None = None,
        query: Query | None = None,
    ) -> tuple[GRUState, Attended]:
        hidden = self.gru.step(inputs + self.feed(state.fed), state.hidden)
        queries = self.query_norm(query(hidden) if query else hidden)
        context, weights = self.attend(queries, source, grid)
        vector = self.dropout(self.merge(queries, context))
        return GRUState(hidden, vector), Attended(vector, context, weights)

    def attend(self, queries: Tensor, source: Source, grid: Grid | None) -> tuple[Tensor, Tensor]:
        """The contexts (N, H) and the weights (N, L)."""
        scores = torch.bmm(grid.padded(queries) if grid else queries[:, None], source.keys.mT)
        weights = scores.masked_fill(source.padding, -torch.inf).softmax(-1)
        found = torch.bmm(weights, source.values), weights
        context, weights = (grid.items(part) if grid else part.squeeze(1) for part in found)
        return context, weights

    def forward(
        self, words: Tensor, source: Source, packing: Packing, query: Query | None = None
    ) -> Attended:
        inputs = self.project(words)
        if query or not self.may_go_fast():
            return self.stepwise(inputs, source, packing, query)
        return self._by_hand(inputs, source, packing)

    def probe(self, random: Random) -> Sequence[Tensor]:
        size, packing = self.gru.size, Packing.of([range(3), range(2)])
        given = random(5, 3 * size), self.read(random(2, 3, size), torch.tensor([2, 3])), packing
        return [torch.cat(way(*given)[:2]) for way in (self._by_hand, self.stepwise)]

    def _by_hand(self, inputs: Tensor, source: Source, packing: Packing) -> Attended:
        layers = (self.feed, self.gru, self.query_norm, self.merge)
        weights = (weight for layer in layers for weight in layer.parameters())
        given = (inputs, self.start(source).hidden, source.keys, source.values, *weights)
        kept = self.dropout(inputs.new_ones(len(inputs), inputs.size(1) // 3))
        with torch.autocast("cuda" if inputs.is_cuda else "cpu", enabled=False):
            tensors = (part.to(inputs) for part in given)
            return Attended(*AttentionLoop.apply(packing, source.padding, kept, *tensors))

    def stepwise(
        self, inputs: Tensor, source: Source, packing: Packing, query: Query | None = None
    ) -> Attended:
        """The definition, which `AttentionLoop` takes the place of where it gives the same."""
        state, steps = self.start(source), []
        for step in inputs.split(packing.sizes):
            if len(step) < len(state.hidden):  # the sentences that have ended come last
                source, state = select_rows((source, state), slice(len(step)))
            state, attended = self.step(step, state, source, query=query)
            steps.append(attended)
        return Attended(torch.cat([s.vector for s in steps]), torch.cat([s.context for s in steps]))
