"""The parts of attention that do not depend on the backbone."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from onmt_lmm.data.layout import Grid
from onmt_lmm.model.state import State


def layer_norm(size: int, wanted: bool) -> nn.Module:
    return nn.LayerNorm(size) if wanted else nn.Identity()


def padding_mask(memory: Tensor, lengths: Tensor) -> Tensor:
    """(B, 1, L), for an encoder's output (B, L, H)."""
    return torch.arange(memory.size(1), device=memory.device) >= lengths[:, None, None]


def as_bias(hidden: Tensor, like: Tensor) -> Tensor:
    """A mask as what is added to attention's scores, which each layer would otherwise make anew."""
    return like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """cuDNN builds a plan for each new shape, which takes longer than a whole step of training."""
    backends = vars(torch.backends.cuda)  # torch has this switch from 2.3 on.
    if not backends.get("cudnn_sdp_enabled", bool)():
        yield
        return
    backends["enable_cudnn_sdp"](False)
    try:
        yield
    finally:
        backends["enable_cudnn_sdp"](True)


class Source(NamedTuple):
    """B encoded sentences, ready to be attended to."""

    keys: State  # (B, ...) in the form that their reader wants
    values: Tensor  # (B, L, H)
    padding: Tensor  # (B, 1, L)


class Merge(nn.Module):
    """Joins a vector with its context: tanh(W[x, c]), or LayerNorm(x + W[x, c]).

    Where the output is narrower, only the first values of x are added.
    """

    def __init__(self, size: int, outputs: int, norm: bool) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * size, outputs)
        self.norm = nn.LayerNorm(outputs) if norm else None

    def forward(self, vector: Tensor, context: Tensor) -> Tensor:
        merged = self.linear(torch.cat([vector, context], -1))
        if self.norm is None:
            return torch.tanh(merged)
        return self.norm(vector[..., : merged.size(-1)] + merged)


class CrossAttention(nn.Module):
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

    def scores(self, vectors: Tensor, source: Source, grid: Grid) -> Tensor:
        """Each head's scores (N, heads, L) for the vectors (N, H), the padding's included."""
        queries = grid.padded(self.query(vectors)).unflatten(2, (self.heads, -1)).transpose(1, 2)
        scores = queries @ source.keys.transpose(2, 3) * queries.size(3) ** -0.5
        return grid.items(scores.transpose(1, 2)).float()

    def forward(self, scores: Tensor, source: Source, grid: Grid) -> Tensor:
        """Returns what attention finds (N, H) with those scores."""
        scores = grid.padded(scores.flatten(1)).unflatten(2, (self.heads, -1)).transpose(1, 2)
        weights = scores.masked_fill(source.padding, -torch.inf).softmax(-1)
        found = (weights.to(source.values.dtype) @ source.values).transpose(1, 2).flatten(2)
        return self.dropout(self.output(grid.items(found)))
