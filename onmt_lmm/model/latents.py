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
# The first shapes a and b of a feature that leans to 0, and to 1. Most samples are neither.
_FIRST_SHAPES = (1.9, 7.0), (5.0, 2.3)
_PACE = 5.0  # how much faster than a weight the shapes' logarithms move
_WIDEST = 9.0  # and how far
_SHARPNESS = 8.0  # the nats by which a component fades for each feature that differs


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


class Used(NamedTuple):
    """The pattern that each of a batch's M spellings has, and how much of a word each is."""

    patterns: Tensor  # (M,)
    shares: Tensor  # (M,)
    real: Tensor  # (N,) 1 for each of its words, or 0 where that is padding


def _kuma(shapes: Tensor) -> HardKuma:
    return HardKuma(shapes[..., 0, :], shapes[..., 1, :], validate_args=False)


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, outputs))


class Latents(nn.Module):
    """The perceptrons of §4.3. A subclass is a family of features."""

    def __init__(self, hidden: int, shape: LatentShape, residual: bool) -> None:
        super().__init__()
        self.location = _mlp(hidden, shape.mlp, shape.lemma)
        self.shortcut = nn.Linear(hidden, shape.lemma, bias=False) if residual else None
        self.scale = _mlp(hidden, shape.mlp, shape.lemma)
        self.word = nn.Linear(shape.lemma + shape.features, hidden)

    @torch.no_grad()
    def start_quietly(self) -> None:
        """The lemma's noise starts at 0.05, not 0.7, and the features' noise is weighted down."""
        self.scale[-1].weight *= 0.1
        self.scale[-1].bias.fill_(-3.0)
        self.word.weight[:, self.scale[-1].out_features :] *= 0.2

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

    def spelled(self, sample: LatentSample, rows: Tensor, patterns: Tensor | None) -> Tensor:
        """Their t, with those features."""
        features = self.features_for(sample, rows, patterns)
        return self(sample.lemma.index_select(0, rows), features)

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
        self.a = _mlp(shape.lemma + hidden, shape.mlp, shape.features)
        self.b = _mlp(shape.lemma + hidden, shape.mlp, shape.features)

    def _features(self, both: Tensor, sample: bool) -> tuple[Tensor, Tensor, None]:
        shapes = softplus(torch.stack([self.a(both), self.b(both)], -2).float())
        kuma = _kuma(shapes)
        return kuma.rsample() if sample else kuma.mode, shapes, None

    def loss_terms(
        self, sample: LatentSample, used: Used, objective: Objective, step: int | Tensor
    ) -> dict[str, Tensor]:
        """Eq. 11 charges ρ for each feature that is expected to be neither 0 nor 1."""
        assert sample.kuma is not None
        continuous = sample.kuma.outcomes.between.sum(-1)
        penalty = objective.rho_at(step) * (continuous * used.real).sum()
        return {"penalty": penalty, **super().loss_terms(sample, used, objective, step)}


class PatternLatents(Latents):
    """Features that are one of P fixed patterns. A word's class says which."""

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


class MixtureLatents(Latents):
    """A mixture of P components, each K HardKuma variables. A word's class picks the component.

    The speller is shown the features and never the class. So it is the features that must tell
    classes apart, through their noise, and the prior reads them too.
    """

    start: Tensor  # (P, 2, K) the logarithms of the first shapes
    free: Tensor  # (P, 1) 0 for the component of bare stems, whose features stay 0
    patterns: Tensor  # (P, K) each component's features at prediction

    def __init__(self, hidden: int, shape: LatentShape, residual: bool) -> None:
        super().__init__(hidden, shape, residual)
        bits = torch.tensor(shape.patterns)
        self.register_buffer("start", torch.tensor(_FIRST_SHAPES).log()[bits].mT.contiguous())
        self.register_buffer("free", bits.any(1, keepdim=True).float())
        self.register_buffer("patterns", bits.float())
        self.moves = nn.Parameter(torch.zeros_like(self.start))
        self.prior = _mlp(shape.lemma + hidden, shape.mlp, len(bits) + shape.features)
        self.embedding = nn.Embedding(len(bits), hidden)

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.moves)

    def train(self, mode: bool = True) -> MixtureLatents:
        """Leaving training fixes the patterns, so that search does not compute them each word."""
        if not mode:
            with torch.no_grad():
                self.patterns = _kuma(self.shapes()).mode * self.free
        return super().train(mode)

    def shapes(self) -> Tensor:
        """(P, 2, K) a and b."""
        return (self.start.float() + _PACE * self.moves.float()).clamp(-_WIDEST, _WIDEST).exp()

    def _centres(self) -> Tensor:
        """(P, K) the patterns, or in training the medians, which have a gradient."""
        if not self.training:
            return self.patterns
        kuma = _kuma(self.shapes())
        return kuma.icdf(torch.full_like(kuma.a, 0.5)) * self.free

    def _features(self, both: Tensor, sample: bool) -> tuple[Tensor, Tensor | None, Tensor]:
        """A sample has the shapes of the likeliest component."""
        centres = self._centres().float()
        own, wanted = self.prior(both).float().split(list(centres.shape), -1)
        log_probs = (own + wanted @ (2 * centres - 1).T).log_softmax(-1)
        likeliest = log_probs.argmax(-1)
        return centres[likeliest], self.shapes()[likeliest] if sample else None, log_probs

    def features_for(self, sample: LatentSample, rows: Tensor, patterns: Tensor | None) -> Tensor:
        if patterns is None:
            return sample.features[rows]
        if sample.shapes is None:
            return self._centres()[patterns]
        return _kuma(self.shapes()[patterns]).rsample() * self.free[patterns]

    def loss_terms(
        self, sample: LatentSample, used: Used, objective: Objective, step: int | Tensor
    ) -> dict[str, Tensor]:
        """Eq. 11 under each word's component, and a cost for lying near another component."""
        continuous = (_kuma(self.shapes()).outcomes.between * self.free).sum(-1)
        centres = self._centres()
        confusion = -_nearness(centres, centres).log_softmax(-1).diagonal()
        return {
            "penalty": objective.rho_at(step) * (continuous[used.patterns] * used.shares).sum(),
            "confusion": (confusion[used.patterns] * used.shares).sum(),
            **super().loss_terms(sample, used, objective, step),
        }

    def forward(self, lemma: Tensor, features: Tensor) -> Tensor:
        """The dense layer alone would be slow to learn the letters of hundreds of affixes. So each
        component has a row, and features read the rows of the components that lie near them."""
        rows = self.embedding.weight
        weights = _nearness(features, self._centres()).softmax(-1).to(rows.dtype)
        return super().forward(lemma, features.to(lemma.dtype)) + weights @ rows


def _nearness(features: Tensor, centres: Tensor) -> Tensor:
    """(..., P) minus the squared distances, sharpened, but for a term that a softmax ignores."""
    centres = centres.float()
    return _SHARPNESS * (2 * features.float() @ centres.T - centres.square().sum(-1))


def build_latents(hidden: int, shape: LatentShape, residual: bool) -> Latents:
    if not shape.patterns:
        return KumaLatents(hidden, shape, residual)
    return (PatternLatents if shape.fixed else MixtureLatents)(hidden, shape, residual)
