"""A GRU that attends to the source and is fed what it found (Luong et al. 2015)."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from onmt_lmm.model.attention_loop import AttentionLoop
from onmt_lmm.model.gru import GRU
from onmt_lmm.model.layout import Grid, Packing
from onmt_lmm.model.shape import DecoderShape


def layer_norm(size: int, wanted: bool) -> nn.Module:
    return nn.LayerNorm(size) if wanted else nn.Identity()


class Source(NamedTuple):
    """B encoded sentences, ready to be attended to."""

    keys: Tensor  # (B, L, H)
    values: Tensor  # (B, L, H)
    padding: Tensor  # (B, 1, L)

    def select(self, sentences: Tensor) -> Source:
        return Source(*(part.index_select(0, sentences) for part in self))


class State(NamedTuple):
    """What one step hands to the next, for each sentence or each hypothesis."""

    hidden: Tensor  # (..., H)
    fed: Tensor  # (..., H) the attentional vector


def narrowed(source: Source, state: State, sentences: int) -> tuple[Source, State]:
    """The first of the sentences: in a packed batch, those that have not ended."""
    if sentences == len(state.hidden):
        return source, state
    return Source(*(p[:sentences] for p in source)), State(*(p[:sentences] for p in state))


class Attended(NamedTuple):
    vector: Tensor  # (..., H) the attentional vector
    context: Tensor  # (..., H)
    weights: Tensor  # (..., L)


class Merge(nn.Module):
    """Joins a vector with its context: tanh(W[x, c]), or LayerNorm(x + W[x, c])."""

    def __init__(self, size: int, norm: bool) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * size, size)
        self.norm = nn.LayerNorm(size) if norm else None

    def forward(self, vector: Tensor, context: Tensor) -> Tensor:
        merged = self.linear(torch.cat([vector, context], -1))
        return torch.tanh(merged) if self.norm is None else self.norm(vector + merged)


class AttentionalGRU(nn.Module):
    """A step is `recur`, then `attend`. The caller chooses the query between the two."""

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
        self.merge = Merge(size, shape.norm)
        self.dropout = nn.Dropout(shape.dropout)

    def read(self, memory: Tensor, lengths: Tensor) -> Source:
        """From the encoder's output (B, L, H) and the sentences' lengths (B,)."""
        padding = torch.arange(memory.size(1), device=memory.device) >= lengths[:, None, None]
        values = self.source_norm(memory)
        return Source(self.key(values) * self.scale, values, padding)

    def start(self, source: Source) -> State:
        """The first state, from the source's mean, which every kind of encoder can give."""
        real = (~source.padding).to(source.values.dtype)
        hidden = torch.tanh(self.first((real / real.sum(-1, keepdim=True)) @ source.values))
        return State(hidden, torch.zeros_like(hidden))

    def gates(self, inputs: Tensor) -> Tensor:
        """(..., E) to (..., 3H). It needs no state, so it can be taken out of the loop."""
        return self.input(self.dropout(self.input_norm(inputs)))

    def recur(self, gates: Tensor, state: State) -> Tensor:
        return self.gru.step(gates + self.feed(state.fed), state.hidden)

    def attend(self, query: Tensor, source: Source, grid: Grid | None = None) -> Attended:
        """For queries (B, 1, H), or (N, H) with a grid."""
        query = self.query_norm(query)
        scores = torch.bmm(grid.padded(query) if grid else query, source.keys.transpose(1, 2))
        weights = scores.masked_fill(source.padding, -torch.inf).softmax(-1)
        context = torch.bmm(weights, source.values)
        if grid:
            context, weights = grid.items(context), grid.items(weights)
        return Attended(self.dropout(self.merge(query, context)), context, weights)

    def forward(self, inputs: Tensor, source: Source, packing: Packing) -> tuple[Tensor, Tensor]:
        """The attentional vectors and contexts (N, H) of packed inputs (N, E), where the state is
        the query. The source has the packing's order."""
        gates, state = self.gates(inputs), self.start(source)
        if self.merge.norm is None:
            return self.stepwise(gates, state, source, packing)
        layers = (self.feed, self.gru, self.query_norm, self.merge)
        weights = (weight for layer in layers for weight in layer.parameters())
        given = (part.to(gates) for part in (gates, state.hidden[:, 0], *source[:2], *weights))
        kept = self.dropout(gates.new_ones(len(gates), gates.size(1) // 3))
        with torch.autocast("cuda" if gates.is_cuda else "cpu", enabled=False):
            return AttentionLoop.apply(packing, source.padding, kept, *given)

    def stepwise(
        self, gates: Tensor, state: State, source: Source, packing: Packing
    ) -> tuple[Tensor, Tensor]:
        """The plain twin of `AttentionLoop`, which also works with no norms."""
        steps = []
        for step in gates.unsqueeze(1).split(packing.sizes):
            source, state = narrowed(source, state, len(step))
            hidden = self.recur(step, state)
            steps.append(self.attend(hidden, source))
            state = State(hidden, steps[-1].vector)
        vectors, contexts, _ = zip(*steps)
        return torch.cat(vectors).squeeze(1), torch.cat(contexts).squeeze(1)


class Rereader(nn.Module):
    """A second attention, with several heads: one word may translate several of the source's."""

    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, width = heads, heads * math.ceil(size / heads)
        self.query = nn.Linear(size, width)
        self.memory = nn.Linear(size, 2 * width, bias=False)
        self.output = nn.Linear(width, size)
        self.dropout = nn.Dropout(dropout)

    def read(self, source: Source) -> Source:
        """The keys and values, each (B, heads, L, H / heads)."""
        both = self.memory(source.values).unflatten(2, (2, self.heads, -1))
        keys, values = both.permute(2, 0, 3, 1, 4).contiguous()
        return Source(keys, values, source.padding.unsqueeze(1))

    def forward(self, vectors: Tensor, source: Source, grid: Grid) -> Tensor:
        """What the source adds to vectors (N, H)."""
        queries = grid.padded(self.query(vectors)).unflatten(2, (self.heads, -1)).transpose(1, 2)
        scores = queries @ source.keys.transpose(2, 3) * queries.size(3) ** -0.5
        weights = scores.masked_fill(source.padding, -torch.inf).softmax(-1)
        found = (weights @ source.values).transpose(1, 2).flatten(2)
        return self.dropout(self.output(grid.items(found)))
