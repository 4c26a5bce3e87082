"""The sizes and switches that decide which parameters a decoder has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class LatentShape:
    lemma: int
    features: int
    mlp: int
    # The values that the features may take together. With none, they are HardKuma variables.
    patterns: Sequence[Sequence[int]] = ()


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
    # The heads of a second attention, outside the word loop.
    heads: int = 0
    # None gives the hierarchical baseline.
    latents: LatentShape | None = None
