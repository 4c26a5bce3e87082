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
    """A model that has started a word for each of some prefixes."""

    device: torch.device
    symbols: int

    def spell(self, prefixes: Tensor, states: Tensor, symbols: Tensor) -> Spelt:
        """Give N partial words their last symbol (N,). `prefixes` (N,) says whose each is."""


class WordModel(SpellingModel, Protocol):
    """A model at work on S sentences, with k prefixes of each: prefix p is of sentence p // k."""

    def start_words(self, last_words: Sequence[Spelling]) -> Tensor:
        """Give each prefix its last word. Returns the states (S·k, ...) that spelling starts in."""

    def keep(self, sentences: Tensor, parents: Tensor) -> None:
        """Go on with S′ of the sentences (S′,), and k′ of the k prefixes of each (S′, k′)."""
