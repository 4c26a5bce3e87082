"""All that search knows of a model. Each method is a function of its arguments alone, and none
waits for a GPU unless the tensors' shapes depend on it, so that a CUDA graph can replay it."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from torch import Tensor

from onmt_lmm.data.layout import Grid
from onmt_lmm.model.state import State


class SymbolStep(NamedTuple):
    log_probs: Tensor  # (M, V) of the next symbol, in float32
    state: State  # of the M partial words


class WordStep(NamedTuple):
    # A sentence ends with pattern 0. P is 1 for a model that does not choose among patterns.
    patterns: Tensor  # (N, P) the log-probabilities of the next word's patterns
    attention: Tensor  # (N, L) on the source, for that word
    words: State  # what `begin` needs to spell it
    state: State  # of the N prefixes


class SpellingModel(Protocol):
    def begin(self, words: State, prefixes: Tensor, patterns: Tensor, grid: Grid) -> SymbolStep:
        """Begins M words, each after one of the prefixes (M,) and with a pattern (M,).

        The grid lays them out with a row for each sentence.
        """

    def spell(self, state: State, symbols: Tensor, grid: Grid) -> SymbolStep:
        """Adds a symbol (M,) to each partial word. Search reorders the state between steps."""


class WordModel(SpellingModel, Protocol):
    def with_room(self, state: State, words: int) -> State:
        """The state, ready for prefixes of up to this many words."""

    def advance(self, memory: State, state: State, words: Tensor, grid: Grid) -> WordStep:
        """Adds a word (N, T) to each prefix. It has its last symbol first, and then padding.

        The memory has a row for each sentence, as the grid has, and the state one for each prefix.
        """
