"""A Transformer decoder over composed words (Vaswani et al. 2017), with no loop in training."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from onmt_lmm.data.layout import FullGrid, Grid, Packing
from onmt_lmm.model.attention import Source, as_bias, padding_mask, without_cudnn_attention
from onmt_lmm.model.backbones.base import Attended
from onmt_lmm.model.backbones.positions import sinusoids
from onmt_lmm.model.backbones.transformer_layer import Layer, build_norm
from onmt_lmm.model.shape import DecoderShape, TransformerShape


class Cache(NamedTuple):
    """Of N prefixes, which all have the same length."""

    tables: Tensor  # (N, layers, 2 × key heads, room, D) the keys, and then the values
    lengths: Tensor  # (N,)


class Transformer(nn.Module):
    """A `Backbone`. Its context is the source itself, under the last layer's mean attention.

    That gives the speller as short a path to the source's words as the GRU does, and trains those
    weights to be an alignment, which terms and the coverage penalty read.
    """

    def __init__(self, decoder: DecoderShape, shape: TransformerShape) -> None:
        super().__init__()
        self.shape, size, embedding = shape, decoder.hidden, decoder.embedding
        self.input_norm = build_norm(embedding, shape)
        self.input = nn.Identity() if embedding == size else nn.Linear(embedding, size, bias=False)
        self.source_norm = build_norm(size, shape)
        self.layers = nn.ModuleList(Layer(decoder, shape) for _ in range(shape.layers))
        self.norm = build_norm(size, shape)
        self.dropout = nn.Dropout(decoder.dropout)

    def read(self, memory: Tensor, lengths: Tensor) -> Source:
        values = self.source_norm(memory)
        keys = tuple(layer.source_attention.read(values) for layer in self.layers)
        return Source(keys, values, padding_mask(memory, lengths))

    def project(self, words: Tensor) -> Tensor:
        return self.input(self.input_norm(words))

    def start(self, source: Source) -> Cache:
        layers, (sentences, heads, _, size) = len(self.layers), source.keys[0].keys.shape
        tables = source.keys[0].keys.new_zeros(sentences, layers, 2 * heads, 0, size)
        return Cache(tables, tables.new_zeros(sentences, dtype=torch.long))

    def with_room(self, state: Cache, words: int) -> Cache:
        more = words - state.tables.size(3)
        return state._replace(tables=pad(state.tables, (0, 0, 0, more))) if more > 0 else state

    def step(
        self, inputs: Tensor, state: Cache, source: Source, grid: Grid | None
    ) -> tuple[Cache, Attended]:
        """It writes into the cache's room."""
        prefixes, place = FullGrid.sized(len(inputs), 1, inputs.device), state.lengths[:1]
        found = self._run(inputs, source, prefixes, grid or prefixes, place, state.tables)
        return Cache(state.tables, state.lengths + 1), found

    def forward(self, words: Tensor, source: Source, packing: Packing) -> Attended:
        grid = packing.grid
        places = torch.arange(grid.shape[1], device=words.device)
        return self._run(self.project(words), source, grid, grid, places)._replace(weights=None)

    @without_cudnn_attention()
    def _run(
        self,
        vectors: Tensor,
        source: Source,
        prefixes: Grid,
        sentences: Grid,
        places: Tensor,
        cache: Tensor | None = None,
    ) -> Attended:
        """The two grids lay out the same N words, with a row for each prefix or each sentence.
        The first has a column for each of the places (T,)."""
        if self.shape.sinusoids:
            table = sinusoids(places, vectors.size(1), self.shape.sinusoids).to(vectors.dtype)
            vectors = vectors + prefixes.items(table.expand(prefixes.shape[0], -1, -1))
        vectors, later = self.dropout(vectors), None
        if cache is not None:
            hidden = torch.arange(cache.size(3), device=places.device) > places[:, None]
            later = as_bias(hidden, vectors)
        padding = as_bias(source.padding[:, None], source.keys[0].keys)
        for number, (layer, memory) in enumerate(zip(self.layers, source.keys)):
            own = None if cache is None else cache[:, number]
            found = layer.self_attention(vectors, prefixes, places, own, later)
            vectors, last = vectors + self.dropout(found), number + 1 == len(self.layers)
            found, weights = layer.source_attention(vectors, sentences, memory, padding, last)
            vectors = vectors + self.dropout(found)
            vectors = vectors + self.dropout(layer.feed_forward(vectors))
        context = sentences.items(weights @ source.values)
        return Attended(self.norm(vectors), context, sentences.items(weights))
