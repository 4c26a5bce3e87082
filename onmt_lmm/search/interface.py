"""All that search knows of a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from onmt_lmm.text.inventory import Spelling


class Spelt(NamedTuple):
    log_probs: Tensor  # (N, V) of the next symbol, in float32
    states: Tensor  # (N, ...)


class SpellingModel(Protocol):
    """A model that is ready to spell the next word of some prefixes."""

    device: torch.device
    symbols: int

    def begin(self, prefixes: Tensor, patterns: Tensor) -> Tensor:
        """Begin N words, each of a prefix (N,) and with a pattern (N,). Returns their states."""

    def spell(self, words: Tensor, states: Tensor, symbols: Tensor) -> Spelt:
        """Give partial words their last symbol (M,). `words` (M,) says how each was begun."""


class WordModel(SpellingModel, Protocol):
    """A model at work on S sentences, with k prefixes of each: prefix p is of sentence p // k."""

    def advance(self, last_words: Sequence[Spelling]) -> Tensor:
        """Give each prefix its last word. Returns the next word's patterns' log-probabilities.

        They are (S·k, P), and P is 1 if the features are no choice. A sentence ends with pattern 0.
        """

    def keep(self, sentences: Tensor, parents: Tensor) -> None:
        """Go on with S′ of the sentences (S′,), and k′ of the k prefixes of each (S′, k′)."""
