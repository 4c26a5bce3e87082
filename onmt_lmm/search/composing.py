"""The vectors of the words that search has just written."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

from onmt_lmm.data.layout import BEGINNING, Trie, WordList
from onmt_lmm.model import hashing
from onmt_lmm.model.characters.term import Previous
from onmt_lmm.model.state import select_rows
from onmt_lmm.model.word_decoder import WordDecoder
from onmt_lmm.text.inventory import PAD

_CACHED_WORDS = 1 << 14


def composed(decoder: WordDecoder, backward: Tensor) -> Previous:
    """For words (N, T) with their last symbol first, and then padding.

    A CPU reads each distinct beginning once. A GPU reads the padding too, and so never waits.
    """
    real, (count, steps) = backward != PAD, backward.shape
    last = real.sum(1) - 1
    places = (last[:, None] - torch.arange(steps, device=last.device)).clamp(min=0)
    forward = backward.gather(1, places).where(real, PAD)
    both, symbols = torch.stack([forward, backward]), decoder.head.symbols
    if backward.is_cpu:
        units, both = both[..., : int(last.max()) + 1].unique(return_inverse=True)
        tries = [*map(Trie.of, both.where(real[:, : both.size(2)], -1).numpy())]
    else:
        units, both = symbols.inputs[: symbols.size], symbols.known(both)
        rows = torch.arange(count, device=last.device)
        shared = rows.repeat(steps), last * count + rows
        tries = [Trie([count] * steps, each.T.flatten(), *shared) for each in both]
    beginnings = pad(forward, (0, BEGINNING - steps), value=PAD)
    return Previous(decoder.compose(WordList(units, *tries), beginnings), beginnings)


class WordCache:
    """Composes each word once, on a CPU. When its table is full, it begins a new one."""

    def __init__(self, decoder: WordDecoder) -> None:
        self._decoder, self._rows = decoder, dict[int, int]()
        self._table = Previous(torch.empty(0), torch.empty(0))

    def __call__(self, backward: Tensor) -> Previous:
        if not backward.is_cpu:
            return composed(self._decoder, backward)
        hashes = hashing.of_reversed(backward).tolist()
        if len(self._rows) + len(hashes) > len(self._table.vectors):
            self._rows = {}
        if new := {word: row for row, word in enumerate(hashes) if word not in self._rows}:
            found, start = composed(self._decoder, backward[[*new.values()]]), len(self._rows)
            if not start:
                size = _CACHED_WORDS + len(hashes)
                self._table = Previous._make(x.new_empty(size, x.size(1)) for x in found)
            for table, rows in zip(self._table, found):
                table[start : start + len(new)] = rows
            self._rows.update(zip(new, range(start, start + len(new))))
        return select_rows(self._table, torch.tensor([self._rows[word] for word in hashes]))
