"""The lemma and the inflectional features of a word (§3.1, §3.2)."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn.functional import softplus

from onmt_lmm.model.hard_kuma import HardKuma
from onmt_lmm.model.shape import LatentShape

_SMALLEST_SCALE = 1e-6


class Drawing(NamedTuple):
    """How to draw the latents: one sample for training (§3.3), or as for prediction (§3.5)."""

    sample: bool = False
    features: Tensor | None = None  # (K,) to use for every word instead


class Drawn(NamedTuple):
    """The latents of some words, and the parameters of the distributions they came from."""

    lemma: Tensor  # (..., D) z
    features: Tensor  # (..., K) f
    location: Tensor  # (..., D) u
    scale: Tensor  # (..., D)
    a: Tensor  # (..., K)
    b: Tensor  # (..., K)

    @property
    def feature_distribution(self) -> HardKuma:
        return HardKuma(self.a, self.b, validate_args=False)


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, outputs))


class Latents(nn.Module):
    """The four perceptrons of §4.3. Checking their distributions' arguments would stall a GPU."""

    def __init__(self, hidden: int, shape: LatentShape, residual: bool) -> None:
        super().__init__()
        self.location = _mlp(hidden, shape.mlp, shape.lemma)
        self.shortcut = nn.Linear(hidden, shape.lemma, bias=False) if residual else None
        self.scale = _mlp(hidden, shape.mlp, shape.lemma)
        self.a = _mlp(shape.lemma + hidden, shape.mlp, shape.features)
        self.b = _mlp(shape.lemma + hidden, shape.mlp, shape.features)
        self.word = nn.Linear(shape.lemma + shape.features, hidden)

    def lemma(self, state: Tensor) -> Normal:
        """Eq. 4."""
        location = self.location(state)
        if self.shortcut is not None:
            location = location + self.shortcut(state)
        scale = softplus(self.scale(state).float()) + _SMALLEST_SCALE
        return Normal(location.float(), scale, validate_args=False)

    def features(self, lemma: Tensor, state: Tensor) -> HardKuma:
        """Eq. 5."""
        both = torch.cat([lemma.to(state.dtype), state], -1)
        a, b = softplus(self.a(both).float()), softplus(self.b(both).float())
        return HardKuma(a, b, validate_args=False)

    def draw(self, state: Tensor, how: Drawing) -> Drawn:
        normal = self.lemma(state)
        lemma = normal.rsample() if how.sample else normal.mean
        kuma = self.features(lemma, state)
        features = kuma.rsample() if how.sample else kuma.mode
        if how.features is not None:
            features = how.features.expand_as(features)
        return Drawn(lemma, features, normal.loc, normal.scale, kuma.a, kuma.b)

    def forward(self, lemma: Tensor, features: Tensor) -> Tensor:
        """t = dense([z, f])."""
        return self.word(torch.cat([lemma, features], -1).to(self.word.weight.dtype))
