"""A Transformer decoder over composed words (Vaswani et al. 2017), with no loop in training."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from onmt_lmm.data.layout import Grid, Packing
from onmt_lmm.model.attention import Source, padding_mask
from onmt_lmm.model.backbones.base import Attended, Query
from onmt_lmm.model.backbones.positions import sinusoids
from onmt_lmm.model.backbones.transformer_layer import KeysAndValues, Layer, build_norm
from onmt_lmm.model.shape import DecoderShape, TransformerShape

Cache = tuple[KeysAndValues, ...]  # of each layer, with a row for each prefix; empty at the start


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
        return ()

    def step(
        self, inputs: Tensor, state: Cache, source: Source, grid: Grid | None, query: Query | None
    ) -> tuple[Cache, Attended]:
        assert query is None  # The paper's latents need a loop over words.
        prefixes = Grid((len(inputs), 1), torch.arange(len(inputs), device=inputs.device))
        return self._run(inputs, state, source, prefixes, grid or prefixes)

    def forward(
        self, words: Tensor, source: Source, packing: Packing, query: Query | None = None
    ) -> Attended:
        assert query is None
        attended = self._run(self.project(words), (), source, packing.grid, packing.grid)[1]
        return attended._replace(weights=None)

    def _run(
        self, vectors: Tensor, cache: Cache, source: Source, prefixes: Grid, sentences: Grid
    ) -> tuple[Cache, Attended]:
        """The two grids lay out the same N words, with a row for each prefix or each sentence."""
        first, columns = cache[0].keys.size(2) if cache else 0, prefixes.shape[1]
        places = torch.arange(first, first + columns, device=vectors.device)
        if self.shape.sinusoids:
            table = sinusoids(places, vectors.size(1), self.shape.sinusoids)
            vectors = vectors + table.to(vectors.dtype)[prefixes.places % columns]
        vectors, after = self.dropout(vectors), []
        before: Sequence[KeysAndValues | None] = cache or [None] * len(self.layers)
        for layer, own, memory in zip(self.layers, before, source.keys):
            found, own = layer.self_attention(vectors, prefixes, places, own)
            vectors = vectors + self.dropout(found)
            after.append(own)
            last = len(after) == len(before)
            found, weights = layer.source_attention(
                vectors, sentences, memory, source.padding, last
            )
            vectors = vectors + self.dropout(found)
            vectors = vectors + self.dropout(layer.feed_forward(vectors))
        context = sentences.items(weights @ source.values)
        return tuple(after), Attended(self.norm(vectors), context, sentences.items(weights))
