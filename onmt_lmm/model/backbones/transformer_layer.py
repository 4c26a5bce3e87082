"""A pre-norm decoder layer. Only attention sees padding: all else works on the N real words."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from onmt_lmm.data.layout import Grid
from onmt_lmm.model.backbones.positions import BucketBias, LinearBias, rotated
from onmt_lmm.model.shape import DecoderShape, TransformerShape


class AttentionDropout(nn.Dropout):
    """Of attention's weights, which has a rate of its own."""


class RMSNorm(nn.LayerNorm):
    """torch has one only from 2.4 on."""

    def forward(self, vectors: Tensor) -> Tensor:
        scale = (vectors.float().square().mean(-1, keepdim=True) + self.eps).rsqrt()
        return (vectors * scale).to(vectors.dtype) * self.weight


def build_norm(size: int, shape: TransformerShape) -> nn.Module:
    kind = RMSNorm if shape.rms_norm else nn.LayerNorm
    return kind(size, shape.norm_epsilon, bias=not shape.rms_norm)


class KeysAndValues(NamedTuple):
    keys: Tensor  # (B, key heads, S, D)
    values: Tensor  # (B, key heads, S, D)


class _Attention(nn.Module):
    def __init__(self, size: int, shape: TransformerShape) -> None:
        super().__init__()
        self.shape, self.head_size = shape, size // shape.heads
        self.norm = build_norm(size, shape)
        self.query = nn.Linear(size, size, shape.attention_bias)
        self.memory = nn.Linear(size, 2 * shape.key_heads * self.head_size, shape.attention_bias)
        self.output = nn.Linear(size, size, shape.attention_bias)
        self.dropout = AttentionDropout(shape.attention_dropout)

    def _heads(self, table: Tensor) -> Tensor:
        """(B, T, heads × D) to (B, heads, T, D)."""
        return table.unflatten(2, (-1, self.head_size)).transpose(1, 2)

    def _for_each_head(self, memory: KeysAndValues) -> KeysAndValues:
        group = self.shape.heads // self.shape.key_heads
        if group == 1:
            return memory
        return KeysAndValues(*(each.repeat_interleave(group, 1) for each in memory))

    def _fused(
        self, queries: Tensor, memory: KeysAndValues, mask: Tensor | None, causal: bool = False
    ) -> Tensor:
        rate = self.dropout.p if self.training else 0.0
        return functional.scaled_dot_product_attention(queries, *memory, mask, rate, causal)

    def _weights(self, scores: Tensor, bias: Tensor) -> Tensor:
        return torch.add(bias, scores, alpha=self.head_size**-0.5).softmax(3)

    def _joined(self, found: Tensor, grid: Grid) -> Tensor:
        return self.output(grid.items(found.transpose(1, 2).flatten(2)))


class SelfAttention(_Attention):
    def __init__(self, size: int, shape: TransformerShape) -> None:
        super().__init__(size, shape)
        self.relations: nn.Embedding | None = None
        self.distance_bias: nn.Module | None = None
        if shape.relative == "vectors":  # added to the keys and the values (Shaw et al. 2018)
            self.relations = nn.Embedding(shape.farthest + 1, self.head_size)
        elif shape.relative == "buckets":
            self.distance_bias = BucketBias(shape.buckets, shape.heads, shape.farthest)
        elif shape.relative == "alibi":
            self.distance_bias = LinearBias(shape.heads)

    def forward(
        self,
        vectors: Tensor,
        grid: Grid,
        places: Tensor,
        cache: Tensor | None,
        later: Tensor | None,
    ) -> Tensor:
        """Returns what the words (N, H) find.

        The grid has a row for each prefix, and a column for each of the places (T,). Padding comes
        last in its row, so no word attends to it. With a cache there is one column, which is
        written into it, and `later` (1, room) is −∞ for the places after that.
        """
        normed = self.norm(vectors)
        queries = self._heads(grid.padded(self.query(normed)))
        both = self._heads(grid.padded(self.memory(normed)))
        if self.shape.relative == "rotary":
            keys, values = both.chunk(2, 1)
            queries, keys = (rotated(each, places, self.shape) for each in (queries, keys))
            both = torch.cat([keys, values], 1)
        if cache is not None:
            both = cache.index_copy_(2, places, both)
        memory = self._for_each_head(KeysAndValues(*both.chunk(2, 1)))
        if self.relations is None and self.distance_bias is None:
            found = self._fused(queries, memory, later, causal=cache is None)
        else:
            distances = places[:, None] - torch.arange(both.size(2), device=places.device)
            later = torch.zeros_like(distances, dtype=both.dtype)
            later.masked_fill_(distances < 0, -torch.inf)
            found = self._by_distance(queries, memory, distances.clamp(min=0), later)
        return self._joined(found, grid)

    def _by_distance(
        self, queries: Tensor, memory: KeysAndValues, distances: Tensor, later: Tensor
    ) -> Tensor:
        if self.distance_bias is not None:
            bias = self.distance_bias(distances).to(queries.dtype)
            return self._fused(queries, memory, (bias + later)[None])
        assert self.relations is not None
        relations = self.relations(distances.clamp(max=self.shape.farthest))  # (T, S, D)
        scores = queries @ memory.keys.mT + torch.einsum("bhtd,tsd->bhts", queries, relations)
        weights = self.dropout(self._weights(scores, later))
        return weights @ memory.values + torch.einsum("bhts,tsd->bhtd", weights, relations)


class SourceAttention(_Attention):
    def read(self, memory: Tensor) -> KeysAndValues:
        both = self._heads(self.memory(memory)).chunk(2, 1)
        return KeysAndValues(*(each.contiguous() for each in both))

    def forward(
        self, vectors: Tensor, grid: Grid, memory: KeysAndValues, padding: Tensor, weighed: bool
    ) -> tuple[Tensor, Tensor | None]:
        """Returns what the words (N, H) find, and if `weighed` the heads' mean weights (B, T, L).

        The grid has a row for each sentence, so a beam's prefixes share its keys and values.
        `padding` (B, 1, 1, L) is added to the scores.
        """
        queries = self._heads(grid.padded(self.query(self.norm(vectors))))
        memory = self._for_each_head(memory)
        if not weighed:
            return self._joined(self._fused(queries, memory, padding), grid), None
        weights = self._weights(queries @ memory.keys.mT, padding)
        return self._joined(self.dropout(weights) @ memory.values, grid), weights.mean(1)


class FeedForward(nn.Module):
    def __init__(self, size: int, shape: TransformerShape, dropout: float) -> None:
        super().__init__()
        self.norm = build_norm(size, shape)
        self.inner = nn.Linear(size, shape.feed_forward, shape.feed_forward_bias)
        self.gate = None
        if shape.gated:
            self.gate = nn.Linear(size, shape.feed_forward, shape.feed_forward_bias)
        self.activation = getattr(functional, shape.activation)
        self.output = nn.Linear(shape.feed_forward, size, shape.feed_forward_bias)
        self.dropout = nn.Dropout(dropout)

    def forward(self, vectors: Tensor) -> Tensor:
        normed = self.norm(vectors)
        inner = self.activation(self.inner(normed))
        return self.output(self.dropout(inner * self.gate(normed) if self.gate else inner))


class Layer(nn.Module):
    """Its three parts, each of which `Transformer` adds to the words' vectors in turn."""

    def __init__(self, decoder: DecoderShape, shape: TransformerShape) -> None:
        super().__init__()
        self.self_attention = SelfAttention(decoder.hidden, shape)
        self.source_attention = SourceAttention(decoder.hidden, shape)
        self.feed_forward = FeedForward(decoder.hidden, shape, decoder.dropout)
