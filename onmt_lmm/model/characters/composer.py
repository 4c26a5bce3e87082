"""A word's vector from its characters (§2, after Ling et al. 2015)."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from onmt_lmm.data.layout import Trie, WordList
from onmt_lmm.model.recurrent.gru import GRU


class _Direction(nn.Module):
    def __init__(self, embedding: int, size: int) -> None:
        super().__init__()
        self.input = nn.Linear(embedding, 3 * size)
        self.gru = GRU(size)

    def forward(self, table: Tensor, trie: Trie) -> Tensor:
        gates = nn.functional.embedding(trie.symbols, self.input(table))
        return self.gru(trie.sizes, gates, parents=trie.parents).index_select(0, trie.ends)


class Composer(nn.Module):
    """w = W_f h_f + W_b h_b + b, from the last states of a bi-GRU `hidden` wide in all."""

    def __init__(self, embedding: int, hidden: int) -> None:
        super().__init__()
        half = (hidden + 1) // 2
        self.rightward = _Direction(embedding, half)
        self.leftward = _Direction(embedding, half)
        self.output = nn.Linear(2 * half, embedding)

    def forward(self, table: Tensor, words: WordList) -> Tensor:
        """(words, E), given the embeddings of `words.units`."""
        ends = self.rightward(table, words.forward), self.leftward(table, words.backward)
        return self.output(torch.cat(ends, -1))
