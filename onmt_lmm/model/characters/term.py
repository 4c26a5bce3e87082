"""What the output head asks of each of its terms."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor, nn

from onmt_lmm.data.layout import Grid, SourceText
from onmt_lmm.model.attention import Source
from onmt_lmm.model.characters.symbols import PartialWords, Symbols, WithTables
from onmt_lmm.model.state import Past, State


class Previous(NamedTuple):
    """The word before each of N words."""

    vectors: Tensor  # (N, E)
    beginnings: Tensor  # (N, D) its first symbols


class NextWords(NamedTuple):
    """What the word level has found for N words that are about to be spelled."""

    previous: Previous
    vectors: Tensor  # (N, H)
    contexts: Tensor  # (N, H)
    grid: Grid
    past: Past
    padding: Tensor  # (N, L) of each one's source
    scores: Tensor | None  # (N, heads, L) of the second attention
    copied: Tensor | None  # (N, 2, W) from `Pointer.copied`


class Term(WithTables):
    """Changes the logits of the next symbol. It keeps no state inside a word, so training and
    search call the same three methods: for each sentence, each word and each symbol."""

    @property
    def projection(self) -> nn.Module:
        """The layer through which it reads the speller's output."""
        raise NotImplementedError

    def read(self, source: Source, text: SourceText | None, symbols: Symbols) -> State:
        """What it needs of the source, with a row for each sentence."""

    def prepare(self, words: NextWords, read: State, symbols: Symbols) -> State:
        """Its surroundings: what it needs while a word is spelled, with a row for each word."""
        return ()

    def forward(
        self, logits: Tensor, projected: Tensor, own: State, partial: PartialWords, symbols: Symbols
    ) -> Tensor:
        """New logits (M, V), given its projection's output (M, ·) and its `own` surroundings."""
        raise NotImplementedError
