"""The character GRU that spells a word from its vector (Algorithm 1, eq. 3)."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from onmt_lmm.data.layout import Packing
from onmt_lmm.model.recurrent.gru import GRU
from onmt_lmm.model.shape import DecoderShape


@dataclass(frozen=True)
class SpellerInput:
    """What the speller knows of each word, computed once for all its characters."""

    vector: Tensor  # (words, H)
    first: Tensor  # (words, H) the GRU's first state
    gates: Tensor | None  # (words, 3H) added at every step


class Speller(nn.Module):
    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        size = shape.speller
        self.input = nn.Linear(shape.embedding, 3 * size)
        self.feed = nn.Linear(size, 3 * size, bias=False) if shape.feed_speller else None
        self.gru = GRU(size)
        self.norm = nn.LayerNorm(size) if shape.norm else None
        self.dropout = nn.Dropout(shape.dropout, inplace=shape.norm)  # on the norm's output

    def first_states(self, vector: Tensor) -> Tensor:
        return vector if self.norm is None else torch.tanh(vector)

    def prepare(self, vector: Tensor) -> SpellerInput:
        first = self.first_states(vector)
        return SpellerInput(vector, first, None if self.feed is None else self.feed(vector))

    def step(self, gates: Tensor, hidden: Tensor, given: SpellerInput, words: Tensor) -> Tensor:
        """The next states (N, H). `gates` (N, 3H) is `input` of the last symbols' embeddings."""
        if given.gates is not None:
            gates = given.gates.index_select(0, words).add_(gates)
        return self.gru.step(gates, hidden)

    def output(self, hidden: Tensor, given: SpellerInput, words: Tensor) -> Tensor:
        """The output head's input, for states (N, H) of some rows (N,) of `given`."""
        if self.norm is not None:
            if self.feed is not None:
                hidden = given.vector.index_select(0, words).add_(hidden)
            hidden = self.norm(hidden)
        return self.dropout(hidden)

    def forward(self, table: Tensor, vectors: Tensor, inputs: Tensor, packing: Packing) -> Tensor:
        """Spell all words at once: (symbols, H), from their vectors in the packing's order and
        each symbol's predecessor."""
        given = self.prepare(vectors)
        # An embedding's gradient sums the rows of each symbol at once, with no atomic adds.
        gates = embedding(inputs, self.input(table))
        if given.gates is not None:
            gates += embedding(packing.rank, given.gates)
        hidden = self.gru(packing.sizes, gates, given.first)
        return self.output(hidden, given, packing.rank)
