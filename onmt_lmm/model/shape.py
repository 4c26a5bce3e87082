"""The sizes and switches of a decoder, and the weights of its loss terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class LatentShape:
    lemma: int
    features: int
    mlp: int
    # Where each component of a mixture starts. With none, the features are the paper's.
    patterns: Sequence[Sequence[int]] = ()
    fixed: bool = False  # whether the features are those very bits


@dataclass(frozen=True)
class TransformerShape:
    layers: int
    heads: int
    key_heads: int  # With fewer than `heads`, groups of heads share their keys and values.
    feed_forward: int
    attention_dropout: float = 0.0
    activation: str = "relu"  # its name in `torch.nn.functional`
    gated: bool = False
    attention_bias: bool = False
    feed_forward_bias: bool = False
    rms_norm: bool = False
    norm_epsilon: float = 1e-6
    sinusoids: str = ""  # added to the words: "interleaved", "concatenated" or none
    relative: str = ""  # in self-attention: "rotary", "alibi", "vectors", "buckets" or none
    farthest: int = 0  # the last distance that vectors or buckets tell apart
    buckets: int = 0
    rotary_base: float = 10_000
    rotary_size: int = 0  # how much of a head is turned, if not all
    rotary_interleaved: bool = False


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
    # The second attention knows what it has covered.
    coverage: bool = False
    # The size of the lexicon's rows, or 0 for none, and how often each of its beginnings occurs.
    lexicon: int = 0
    beginnings: Mapping[str, int] = field(default_factory=dict)
    copy: bool = False
    dictionary: bool = False  # whether the source comes with hints to copy
    hint_dropout: float = 0.0  # the share of words that training spells without them
    memory: bool = False
    speller_attends: bool = False
    # The inventory, from which the output head knows a letter's case.
    symbol_texts: Sequence[str] = ()
    # None gives the GRU backbone.
    transformer: TransformerShape | None = None
    # The speller and the composer are no wider than this, unless it is 0.
    widest_speller: int = 0

    @property
    def speller(self) -> int:
        """Its width. In the paper's order its first state is the word GRU's input too."""
        limit = self.widest_speller if self.attend_first else 0
        return min(self.hidden, limit or self.hidden)


@dataclass(frozen=True)
class Objective:
    rho: float = 0.0
    # ρ is 0 up to step `rho_start` and reaches its value `rho_ramp` steps later. Applied from the
    # first step, it freezes the features before they mean anything.
    rho_start: int = 0
    rho_ramp: int = 0
    # With no cost on the lemma, its noise vanishes and nothing needs the features.
    lemma_kl: float = 0.0
    label_smoothing: float = 0.0

    def rho_at(self, step: Any) -> Any:
        """For a step that is a number or a tensor."""
        share = (step - self.rho_start) / max(1, self.rho_ramp)
        return self.rho * (min(1.0, max(0.0, share)) if type(share) is float else share.clamp(0, 1))
