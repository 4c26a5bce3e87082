"""The lemma and the inflectional features of a word (§3.1, §3.2)."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn.functional import softplus

from onmt_lmm.model.hard_kuma import HardKuma
from onmt_lmm.model.shape import LatentShape, Objective

_SMALLEST_SCALE = 1e-6


class LatentOptions(NamedTuple):
    """How to draw the latents: one sample for training (§3.3), or as for prediction (§3.5)."""

    sample: bool = False
    features: Tensor | None = None  # (K,) to use for every word instead
    with_scale: bool = True  # whether the lemma's scale is wanted. Search leaves it at 0


class LatentSample(NamedTuple):
    """The latents of some words, and the parameters of the distributions they came from."""

    lemma: Tensor  # (..., D) z
    features: Tensor  # (..., K) f
    location: Tensor  # (..., D) u
    scale: Tensor  # (..., D)
    shapes: Tensor | None = None  # (..., 2, K) a and b of HardKuma features
    pattern_log_probs: Tensor | None = None  # (..., P) where the features are one of P patterns

    @property
    def kuma(self) -> HardKuma | None:
        return None if self.shapes is None else _kuma(self.shapes)

    @staticmethod
    def concatenated(samples: list[LatentSample]) -> LatentSample:
        return LatentSample._make(p[0] if p[0] is None else torch.cat(p) for p in zip(*samples))


def _kuma(shapes: Tensor) -> HardKuma:
    return HardKuma(shapes[..., 0, :], shapes[..., 1, :], validate_args=False)


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, outputs))


class Latents(nn.Module):
    """The perceptrons of §4.3. A subclass is a family of features."""

    def __init__(self, hidden: int, shape: LatentShape, residual: bool) -> None:
        super().__init__()
        self.location = _mlp(hidden, shape.mlp, shape.lemma)
        self.shortcut = nn.Linear(hidden, shape.lemma, bias=False) if residual else None
        self.scale = _mlp(hidden, shape.mlp, shape.lemma)
        self.word = nn.Linear(shape.lemma + shape.features, hidden)

    def lemma(self, state: Tensor, with_scale: bool) -> Normal:
        """Eq. 4."""
        location = self.location(state)
        if self.shortcut is not None:
            location = location + self.shortcut(state)
        scale = softplus(self.scale(state).float()) + _SMALLEST_SCALE if with_scale else 0
        return Normal(location.float(), scale, validate_args=False)

    def _features(self, both: Tensor, sample: bool) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """`LatentSample`'s features, shapes and pattern_log_probs, from [z, h]."""
        raise NotImplementedError

    def draw(self, state: Tensor, options: LatentOptions) -> LatentSample:
        normal = self.lemma(state, options.with_scale)
        lemma = normal.rsample() if options.sample else normal.mean
        both = torch.cat([lemma.to(state.dtype), state], -1)
        features, shapes, pattern_log_probs = self._features(both, options.sample)
        if options.features is not None:  # fixed features add nothing to the log-probability
            features, pattern_log_probs = options.features.expand_as(features), None
        return LatentSample(lemma, features, normal.loc, normal.scale, shapes, pattern_log_probs)

    def query(self, state: Tensor, options: LatentOptions, samples: list[LatentSample]) -> Tensor:
        """Draws the latents, appends them to `samples` and returns t."""
        samples.append(sample := self.draw(state, options))
        return self(sample.lemma, sample.features)

    def features_for(self, sample: LatentSample, rows: Tensor, patterns: Tensor | None) -> Tensor:
        """The features that some rows (M,) of a sample are spelled with."""
        return sample.features.index_select(0, rows)

    def loss_terms(
        self, sample: LatentSample, objective: Objective, step: int
    ) -> dict[str, Tensor]:
        """What this family adds to the negative log-likelihood: weighted, and summed over words."""
        divergence = (sample.location**2 + sample.scale**2 - 1) / 2 - sample.scale.log()
        return {"lemma_kl": objective.lemma_kl * divergence.sum(-1).sum()}

    def forward(self, lemma: Tensor, features: Tensor) -> Tensor:
        """t = dense([z, f])."""
        return self.word(torch.cat([lemma, features], -1).to(self.word.weight.dtype))


class KumaLatents(Latents):
    """The paper's features: independent HardKuma variables that never see the word (eq. 5)."""

    def __init__(self, hidden: int, shape: LatentShape, residual: bool) -> None:
        super().__init__(hidden, shape, residual)
        self.a = _mlp(shape.lemma + hidden, shape.mlp, shape.features)
        self.b = _mlp(shape.lemma + hidden, shape.mlp, shape.features)

    def _features(self, both: Tensor, sample: bool) -> tuple[Tensor, Tensor, None]:
        shapes = softplus(torch.stack([self.a(both), self.b(both)], -2).float())
        kuma = _kuma(shapes)
        return kuma.rsample() if sample else kuma.mode, shapes, None

    def loss_terms(
        self, sample: LatentSample, objective: Objective, step: int
    ) -> dict[str, Tensor]:
        """Eq. 11 charges ρ for each feature that is expected to be neither 0 nor 1."""
        assert sample.kuma is not None
        penalty = objective.rho_at(step) * sample.kuma.outcomes.between.sum(-1).sum()
        return {"penalty": penalty, **super().loss_terms(sample, objective, step)}


class PatternLatents(Latents):
    """Features that are one of P patterns. A word's ending says which, so none is ever sampled."""

    patterns: Tensor  # (P, K)

    def __init__(self, hidden: int, shape: LatentShape, residual: bool) -> None:
        super().__init__(hidden, shape, residual)
        self.register_buffer("patterns", torch.tensor(shape.patterns).float())
        self.prior = _mlp(shape.lemma + hidden, shape.mlp, len(self.patterns))
        self.embedding = nn.Embedding(len(self.patterns), hidden)

    def _features(self, both: Tensor, sample: bool) -> tuple[Tensor, None, Tensor]:
        log_probs = self.prior(both).float().log_softmax(-1)
        return self.patterns[log_probs.argmax(-1)].float(), None, log_probs

    def features_for(self, sample: LatentSample, rows: Tensor, patterns: Tensor | None) -> Tensor:
        return sample.features[rows] if patterns is None else self.patterns[patterns]

    def nearest(self, features: Tensor) -> Tensor:
        """The place of the pattern that is nearest to each of some features (..., K)."""
        return ((2 * features - 1).to(self.patterns.dtype) @ self.patterns.T).argmax(-1)

    def forward(self, lemma: Tensor, features: Tensor) -> Tensor:
        """The dense layer alone would be slow to learn the letters of hundreds of endings."""
        places = self.nearest(features)
        return super().forward(lemma, self.patterns[places]) + self.embedding(places)


def build_latents(hidden: int, shape: LatentShape, residual: bool) -> Latents:
    return (PatternLatents if shape.patterns else KumaLatents)(hidden, shape, residual)
