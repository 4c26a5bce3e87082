"""What `WordDecoder` asks of the network that reads the words so far and attends to the source."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from torch import Tensor

from onmt_lmm.data.layout import Grid, Packing
from onmt_lmm.model.attention import Source
from onmt_lmm.model.state import State


class Attended(NamedTuple):
    vector: Tensor  # (N, H) the attentional vector
    context: Tensor  # (N, H)
    weights: Tensor | None = None  # (N, L) of attention, which only a single step gives


class Backbone(Protocol):
    def read(self, memory: Tensor, lengths: Tensor) -> Source:
        """Prepares the encoder's output (B, L, H), given the sentences' lengths (B,)."""

    def project(self, words: Tensor) -> Tensor:
        """The input of `step` for word vectors (N, E)."""

    def start(self, source: Source) -> State:
        """The state before the first word, with a row for each sentence."""

    def with_room(self, state: State, words: int) -> State:
        """The state, ready for prefixes of up to this many words. Steps keep its shapes."""

    def step(
        self, inputs: Tensor, state: State, source: Source, grid: Grid | None
    ) -> tuple[State, Attended]:
        """Advances N prefixes by a word from `project`. With no grid, each sentence has one."""

    def __call__(self, words: Tensor, source: Source, packing: Packing) -> Attended:
        """All steps, for packed word vectors (N, E) and a source in the packing's order."""
