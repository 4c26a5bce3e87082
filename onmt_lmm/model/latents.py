"""The lemma and the inflectional features of a word (§3.1, §3.2)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from onmt_lmm.model.hard_kuma import HardKuma
from onmt_lmm.model.shape import LatentShape, Objective

_SMALLEST_SCALE = 1e-6


@dataclass(frozen=True)
class Components:
    """Those of a mixture, which are computed once for a batch."""

    shapes: Tensor | None  # (P, 2, K) a and b, in training
    centres: Tensor  # (P, K)
    rows: Tensor | None = None  # (P, H) what each centre reads from the mixture's table


class Votes(NamedTuple):
    """For each of N words, the components of W words that it may copy."""

    patterns: Tensor  # (N, W)
    weights: Tensor  # (N, W) which are added to the prior's probabilities


class LatentOptions(NamedTuple):
    """How to draw the latents: one sample for training (§3.3), or as for prediction (§3.5)."""

    sample: bool = False
    features: Tensor | None = None  # (K,) to use for every word instead
    with_scale: bool = True  # whether the lemma's scale is wanted, which in search it is not
    components: Components | None = None  # from `Latents.tabulated`
    votes: Votes | None = None


class LatentSample(NamedTuple):
    """The latents of some words, and the parameters of the distributions they came from."""

    lemma: Tensor  # (..., D) z
    features: Tensor  # (..., K) f
    location: Tensor  # (..., D) u
    scale: Tensor  # (..., D)
    shapes: Tensor | None = None  # (..., 2, K) a and b of HardKuma features
    pattern_log_probs: Tensor | None = None  # (..., P) where the features are one of P patterns
    components: Components | None = None

    @property
    def kuma(self) -> HardKuma | None:
        return None if self.shapes is None else hard_kuma(self.shapes)


class Used(NamedTuple):
    """The pattern that each of a batch's M spellings has, and how much of a word each is."""

    patterns: Tensor  # (M,)
    shares: Tensor  # (M,)
    real: Tensor  # (N,) 1 for each of its words, or 0 where that is padding


def hard_kuma(shapes: Tensor) -> HardKuma:
    a, b = shapes.unbind(-2)
    return HardKuma(a, b, validate_args=False)


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, outputs))


class Latents(nn.Module):
    """The perceptrons of §4.3. A subclass is a family of features."""

    def __init__(self, hidden: int, shape: LatentShape, residual: bool) -> None:
        super().__init__()
        self.location = mlp(hidden, shape.mlp, shape.lemma)
        self.shortcut = nn.Linear(hidden, shape.lemma, bias=False) if residual else None
        self.scale = mlp(hidden, shape.mlp, shape.lemma)
        self.word = nn.Linear(shape.lemma + shape.features, hidden)

    @torch.no_grad()
    def start_quietly(self) -> None:
        """The lemma's noise starts at 0.05, not 0.7, and the features' noise is weighted down."""
        self.scale[-1].weight *= 0.1
        self.scale[-1].bias.fill_(-3.0)
        self.word.weight[:, self.scale[-1].out_features :] *= 0.2

    def draw(self, state: Tensor, options: LatentOptions) -> LatentSample:
        """The lemma z by eq. 4, and then the features f, given z and the state h."""
        location = self.location(state)
        if self.shortcut is not None:
            location = location + self.shortcut(state)
        lemma = location = location.float()
        scale = location[..., :0]
        if options.with_scale:
            scale = softplus(self.scale(state).float()) + _SMALLEST_SCALE
        if options.sample:
            lemma = torch.addcmul(location, torch.randn_like(location), scale)
        both = torch.cat([lemma.to(state.dtype), state], -1)
        bare = LatentSample(lemma, lemma[..., :0], location, scale, components=options.components)
        sample = self._with_features(bare, both, options)
        if options.features is None:
            return sample
        fixed = options.features.expand_as(sample.features)  # They add nothing to the likelihood.
        return sample._replace(features=fixed, pattern_log_probs=None)

    def tabulated(self) -> Components | None:
        """What prediction can compute once from today's weights."""

    def _with_features(
        self, sample: LatentSample, both: Tensor, how: LatentOptions
    ) -> LatentSample:
        """Adds the features to a sample of the lemma, given [z, h]."""
        raise NotImplementedError

    def spelled(self, sample: LatentSample, rows: Tensor, patterns: Tensor | None) -> Tensor:
        """t for some rows (M,) of a sample, with the features of their `patterns` if given."""
        return self(sample.lemma.index_select(0, rows), sample.features.index_select(0, rows))

    def loss_terms(
        self, sample: LatentSample, used: Used, objective: Objective, step: int | Tensor
    ) -> dict[str, Tensor]:
        """What this family adds to the negative log-likelihood: weighted, and summed over words."""
        divergence = (sample.location**2 + sample.scale**2 - 1) / 2 - sample.scale.log()
        return {"lemma_kl": objective.lemma_kl * (divergence.sum(-1) * used.real).sum()}

    def forward(self, lemma: Tensor, features: Tensor) -> Tensor:
        """t = dense([z, f])."""
        return self.word(torch.cat([lemma, features], -1).to(self.word.weight.dtype))


class KumaLatents(Latents):
    """The paper's features: independent HardKuma variables that never see the word (eq. 5)."""

    def __init__(self, hidden: int, shape: LatentShape, residual: bool) -> None:
        super().__init__(hidden, shape, residual)
        self.a = mlp(shape.lemma + hidden, shape.mlp, shape.features)
        self.b = mlp(shape.lemma + hidden, shape.mlp, shape.features)

    def _with_features(
        self, sample: LatentSample, both: Tensor, how: LatentOptions
    ) -> LatentSample:
        shapes = softplus(torch.stack([self.a(both), self.b(both)], -2).float())
        kuma = hard_kuma(shapes)
        return sample._replace(features=kuma.rsample() if how.sample else kuma.mode, shapes=shapes)

    def loss_terms(
        self, sample: LatentSample, used: Used, objective: Objective, step: int | Tensor
    ) -> dict[str, Tensor]:
        """Eq. 11 charges ρ for each feature that is expected to be neither 0 nor 1."""
        assert sample.kuma is not None
        continuous = sample.kuma.outcomes.between.sum(-1)
        penalty = objective.rho_at(step) * (continuous * used.real).sum()
        return {"penalty": penalty, **super().loss_terms(sample, used, objective, step)}
