"""The ways in which a Transformer tells its words' places."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from onmt_lmm.model.shape import TransformerShape


def _angles(places: Tensor, count: int, base: float, steps: float) -> Tensor:
    """(T, count), at rates that fall from 1 by a factor of `base` in `steps` steps."""
    return places[:, None] * base ** (torch.arange(count, device=places.device) / -steps)


def sinusoids(places: Tensor, size: int, kind: str) -> Tensor:
    """(T, size) for places (T,), after Vaswani et al. (2017)."""
    half, interleaved = size // 2, kind == "interleaved"
    angles = _angles(places, half, 10_000, half if interleaved else half - 1)
    return torch.stack([angles.sin(), angles.cos()], 2 if interleaved else 1).flatten(1)


def rotated(vectors: Tensor, places: Tensor, shape: TransformerShape) -> Tensor:
    """Queries or keys (B, heads, T, D), turned by their places (T,), after Su et al. (2021)."""
    size = shape.rotary_size or vectors.size(3)
    angles = _angles(places, size // 2, shape.rotary_base, size // 2)
    cos, sin = angles.cos().to(vectors.dtype), angles.sin().to(vectors.dtype)
    pairs, axis = ((-1, 2), 4) if shape.rotary_interleaved else ((2, -1), 3)
    x, y = vectors[..., :size].unflatten(3, pairs).unbind(axis)
    turned = torch.stack([x * cos - y * sin, x * sin + y * cos], axis).flatten(3)
    return torch.cat([turned, vectors[..., size:]], 3)


class LinearBias(nn.Module):
    """ALiBi: each head's scores fall with distance, at a slope of its own (Press et al. 2022)."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, distances: Tensor) -> Tensor:
        """(heads, T, S), for how far (T, S) each key lies before each query."""
        # Heads past a power of two take their slopes from between the others'.
        whole = 1 << self.heads.bit_length() - 1
        ranks = torch.arange(1.0, self.heads + 1, device=distances.device)
        slopes = 2 ** (-8 / whole * ranks.where(ranks <= whole, ranks - whole - 0.5))
        return -slopes[:, None, None] * distances


class BucketBias(nn.Embedding):
    """T5's learnt score for each bucket of distances (Raffel et al. 2020).

    Half of the buckets hold one distance each, and the others widen up to `farthest`.
    """

    def __init__(self, buckets: int, heads: int, farthest: int) -> None:
        super().__init__(buckets, heads)
        self.farthest = farthest

    def forward(self, distances: Tensor) -> Tensor:
        """(heads, T, S), for how far (T, S) each key lies before each query."""
        buckets, exact = self.num_embeddings, self.num_embeddings // 2
        share = (distances.clamp(min=exact) / exact).log() / math.log(self.farthest / exact)
        far = (exact + (share * (buckets - exact)).long()).clamp(max=buckets - 1)
        return super().forward(distances.where(distances < exact, far)).permute(2, 0, 1)
