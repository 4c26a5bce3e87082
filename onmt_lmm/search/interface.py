"""All that search knows of a model. Each method is a function of its arguments alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from onmt_lmm.model.state import State
from onmt_lmm.text.inventory import Spelling


class SymbolStep(NamedTuple):
    log_probs: Tensor  # (M, V) of the next symbol, in float32
    state: State  # of the M partial words


class WordStep(NamedTuple):
    # A sentence ends with pattern 0. P is 1 for a model that does not choose among patterns.
    patterns: Tensor  # (N, P) the log-probabilities of the next word's patterns
    attention: Tensor  # (N, L) on the source, for that word
    state: State  # of the N prefixes


class SpellingModel(Protocol):
    device: torch.device

    def begin(self, state: State, prefixes: Tensor, patterns: Tensor) -> State:
        """Begins M words, each after one of the state's prefixes (M,) and with a pattern (M,)."""

    def spell(self, state: State, symbols: Tensor) -> SymbolStep:
        """Adds a symbol (M,) to each partial word. Search reorders the state between steps."""


class WordModel(SpellingModel, Protocol):
    def advance(
        self,
        state: State,
        sentences: Sequence[int],
        parents: Sequence[int],
        words: Sequence[Spelling],
    ) -> WordStep:
        """Makes N prefixes, in the order of their sentences, by adding a word to each parent.

        A parent is a row of the state. The first state has one empty prefix for each sentence.
        """
