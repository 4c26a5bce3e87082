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


class Advanced(NamedTuple):
    # A sentence ends with pattern 0, and P is 1 if the features are no choice.
    patterns: Tensor  # (N, P) the log-probabilities of the next word's patterns
    attention: Tensor  # (N, L) on the source, for that word


class SpellingModel(Protocol):
    """A model that is ready to spell the next word of some prefixes."""

    device: torch.device
    symbols: int

    def begin(self, prefixes: Tensor, patterns: Tensor) -> Tensor:
        """Begin N words, each of a prefix (N,) and with a pattern (N,). Returns their states."""

    def spell(self, words: Tensor, states: Tensor, symbols: Tensor) -> Spelt:
        """Give partial words their last symbol (M,). `words` (M,) says how each was begun."""


class WordModel(SpellingModel, Protocol):
    """A model at work on some sentences. At first it holds one empty prefix of each."""

    def advance(
        self, sentences: Sequence[int], parents: Sequence[int], words: Sequence[Spelling]
    ) -> Advanced:
        """Hold N new prefixes: each of a sentence, and one of the old prefixes with a word added.

        They come in the order of their sentences.
        """
