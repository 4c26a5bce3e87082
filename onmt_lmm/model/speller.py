"""The character GRU that spells a word from its vector (Algorithm 1, eq. 3)."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from onmt_lmm.model.gru import GRU
from onmt_lmm.model.layout import Packing
from onmt_lmm.model.shape import DecoderShape


class Cue(NamedTuple):
    """What the speller knows of each word, computed once for all its characters."""

    vector: Tensor  # (words, H)
    first: Tensor  # (words, H) the GRU's first state
    gates: Tensor | None  # (words, 3H) added at every step


class Speller(nn.Module):
    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        size = shape.hidden
        self.input = nn.Linear(shape.embedding, 3 * size)
        self.feed = nn.Linear(size, 3 * size, bias=False) if shape.feed_speller else None
        self.gru = GRU(size)
        self.norm = nn.LayerNorm(size) if shape.norm else None
        self.dropout = nn.Dropout(shape.dropout, inplace=shape.norm)  # on the norm's output

    def cue(self, vector: Tensor) -> Cue:
        first = vector if self.norm is None else torch.tanh(vector)
        return Cue(vector, first, None if self.feed is None else self.feed(vector))

    def gates(self, projected: Tensor, symbols: Tensor, cue: Cue, words: Tensor) -> Tensor:
        """The GRU's input (N, 3H) for N symbols of the given words, from `input(embeddings)`."""
        gates = projected.index_select(0, symbols)
        return gates if cue.gates is None else gates.add_(cue.gates.index_select(0, words))

    def output(self, hidden: Tensor, cue: Cue, words: Tensor) -> Tensor:
        """What the generator sees of N states (N, H) of the given words."""
        if self.norm is not None:
            if self.feed is not None:
                hidden = cue.vector.index_select(0, words).add_(hidden)
            hidden = self.norm(hidden)
        return self.dropout(hidden)

    def forward(self, table: Tensor, vectors: Tensor, inputs: Tensor, packing: Packing) -> Tensor:
        """Spell all words at once: (symbols, H), from their vectors in the packing's order and
        each symbol's predecessor."""
        cue = self.cue(vectors)
        hidden = self.gru(packing.sizes, self.input(table), inputs, cue.first, cue.gates)
        return self.output(hidden, cue, packing.rank)
