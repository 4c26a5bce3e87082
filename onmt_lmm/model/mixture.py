"""The default's features: a mixture of HardKumas, with a component for each class of affixes."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from onmt_lmm.model.latents import (
    Components,
    LatentOptions,
    Latents,
    LatentSample,
    Used,
    hard_kuma,
    mlp,
)
from onmt_lmm.model.shape import LatentShape, Objective

# The first shapes a and b of a feature that leans to 0, and to 1. Most samples are neither.
_FIRST_SHAPES = (1.9, 7.0), (5.0, 2.3)
_SHAPE_RATE = 5.0  # The logarithms of a and b move this much faster than a weight.
_MAX_LOG_SHAPE = 9.0  # They are clamped to this.
_SHARPNESS = 8.0  # A component's row fades by this many nats for each feature that differs.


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
        self.prior = mlp(shape.lemma + hidden, shape.mlp, len(bits) + shape.features)
        self.embedding = nn.Embedding(len(bits), hidden)

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.moves)

    def train(self, mode: bool = True) -> MixtureLatents:
        """Leaving training fixes the patterns, so that search does not compute them each word."""
        if not mode:
            with torch.no_grad():
                self.patterns = hard_kuma(self.shapes()).mode * self.free
        return super().train(mode)

    def shapes(self) -> Tensor:
        """(P, 2, K) a and b."""
        log_shapes = torch.add(self.start.float(), self.moves.float(), alpha=_SHAPE_RATE)
        return nn.functional.hardtanh(log_shapes, -_MAX_LOG_SHAPE, _MAX_LOG_SHAPE).exp()

    def components(self) -> Components:
        """In training the centres are the medians, which have a gradient, and else the patterns."""
        if not self.training:
            return Components(None, self.patterns.float())
        kuma = hard_kuma(shapes := self.shapes())
        return Components(shapes, kuma.icdf(torch.full_like(kuma.a, 0.5)) * self.free)

    def tabulated(self) -> Components:
        centres = self.patterns.float()
        return Components(None, centres, self._read(centres, centres))

    def _shapes(self, components: Components) -> Tensor:
        return self.shapes() if components.shapes is None else components.shapes

    def _with_features(
        self, sample: LatentSample, both: Tensor, how: LatentOptions
    ) -> LatentSample:
        """A noisy sample has the shapes of the likeliest component."""
        components = sample.components or self.components()
        own, wanted = self.prior(both).float().split(list(components.centres.shape), -1)
        scores = own + wanted @ (2 * components.centres - 1).T
        if how.votes is not None:
            scores = (scores.softmax(-1).scatter_add(1, *how.votes) + 1e-30).log()
        log_probs = scores.log_softmax(-1)
        likeliest = log_probs.argmax(-1)
        return sample._replace(
            features=components.centres[likeliest],
            shapes=self._shapes(components)[likeliest] if how.sample else None,
            pattern_log_probs=log_probs,
            components=components,
        )

    def spelled(self, sample: LatentSample, rows: Tensor, patterns: Tensor | None) -> Tensor:
        components = sample.components or self.components()
        lemma, read = sample.lemma.index_select(0, rows), None
        if patterns is None:
            features = sample.features[rows]
        elif sample.shapes is None:
            features = components.centres[patterns]
            read = None if components.rows is None else components.rows[patterns]
        else:
            chosen = self._shapes(components).index_select(0, patterns % len(self.free))
            features = hard_kuma(chosen).rsample() * self.free[patterns]
        return self(
            lemma, features, self._read(features, components.centres) if read is None else read
        )

    def loss_terms(
        self, sample: LatentSample, used: Used, objective: Objective, step: int | Tensor
    ) -> dict[str, Tensor]:
        """Eq. 11 under each word's component, and a cost for lying near another component."""
        components = sample.components or self.components()
        continuous = (hard_kuma(self._shapes(components)).outcomes.between * self.free).sum(-1)
        confusion = -_nearness(components.centres, components.centres).log_softmax(-1).diagonal()
        words = torch.zeros_like(continuous).index_add(
            0, used.patterns % len(self.free), used.shares
        )
        return {
            "penalty": objective.rho_at(step) * (continuous * words).sum(),
            "confusion": (confusion * words).sum(),
            **super().loss_terms(sample, used, objective, step),
        }

    def _read(self, features: Tensor, centres: Tensor) -> Tensor:
        """The dense layer alone would be slow to learn the letters of hundreds of affixes. So each
        component has a row, and features read the rows of the components that lie near them."""
        rows = self.embedding.weight
        return _nearness(features, centres).softmax(-1).to(rows.dtype) @ rows

    def forward(self, lemma: Tensor, features: Tensor, read: Tensor | None = None) -> Tensor:
        """`read` is what the features read from the table, if that is known."""
        read = self._read(features, self.components().centres) if read is None else read
        return super().forward(lemma, features.to(lemma.dtype)) + read


def _nearness(features: Tensor, centres: Tensor) -> Tensor:
    """(..., P) minus the squared distances, sharpened, but for a term that a softmax ignores."""
    return features.float() @ (2 * _SHARPNESS * centres).T - _SHARPNESS * centres.square().sum(-1)
