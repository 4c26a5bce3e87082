"""The latents of a checkpoint of format 1, which no new model has."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from onmt_lmm.model.latents import LatentOptions, Latents, LatentSample, mlp
from onmt_lmm.model.shape import LatentShape


class FixedBits(Latents):
    """Features that are one of P fixed patterns. A word's class says which."""

    patterns: Tensor  # (P, K)

    def __init__(self, hidden: int, shape: LatentShape, residual: bool) -> None:
        super().__init__(hidden, shape, residual)
        self.register_buffer("patterns", torch.tensor(shape.patterns).float())
        self.prior = mlp(shape.lemma + hidden, shape.mlp, len(self.patterns))
        self.embedding = nn.Embedding(len(self.patterns), hidden)

    def _with_features(
        self, sample: LatentSample, both: Tensor, how: LatentOptions
    ) -> LatentSample:
        log_probs = self.prior(both).float().log_softmax(-1)
        features = self.patterns[log_probs.argmax(-1)].float()
        return sample._replace(features=features, pattern_log_probs=log_probs)

    def spelled(self, sample: LatentSample, rows: Tensor, patterns: Tensor | None) -> Tensor:
        features = sample.features[rows] if patterns is None else self.patterns[patterns]
        return self(sample.lemma.index_select(0, rows), features)

    def forward(self, lemma: Tensor, features: Tensor) -> Tensor:
        """Any other features act as the nearest pattern."""
        nearest = ((2 * features - 1).to(self.patterns.dtype) @ self.patterns.T).argmax(-1)
        return super().forward(lemma, self.patterns[nearest]) + self.embedding(nearest)
