"""The sizes and switches that decide which parameters a decoder has."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class LatentShape:
    lemma: int
    features: int
    mlp: int


@dataclass(frozen=True)
class DecoderShape:
    symbols: int
    embedding: int
    hidden: int
    dropout: float
    # LayerNorm, residual paths and scaled attention, instead of the paper's tanh layers.
    norm: bool = True
    # The word GRU's state queries attention; in the paper the word's own vector t does.
    attend_first: bool = True
    # Every character step sees the word's vector, not the first alone.
    feed_speller: bool = True
    # None gives the hierarchical baseline.
    latents: LatentShape | None = None
