"""The words that search has written, each composed and projected once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from threading import Lock
from typing import Callable

import numpy as np
from torch import Tensor

from onmt_lmm.data.layout import WordList, beginnings, to_device
from onmt_lmm.model.word_decoder import Previous, WordDecoder
from onmt_lmm.text.inventory import Spelling

_CACHED_WORDS = 8192  # each takes four times the hidden size


def composed(decoder: WordDecoder, words: Sequence[Spelling]) -> Previous:
    device = decoder.characters.weight.device
    listed, first = to_device(device, WordList.of(words), beginnings(words))
    return Previous(decoder.compose(listed, first), first)


class WordCache:
    """Tables on the device with a row for each word. When they are full, new ones are begun."""

    def __init__(
        self, decoder: WordDecoder, compose: Callable[[Sequence[Spelling]], Previous] | None = None
    ) -> None:
        self._decoder, self._compose = decoder, compose or partial(composed, decoder)
        self._rows: dict[Spelling, int] = {}
        self._tables: list[Tensor] = []
        self._lock = Lock()

    def find(self, words: Sequence[Spelling]) -> tuple[tuple[Previous, Tensor], np.ndarray]:
        """Tables of words and of the backbone's input for them, and these words' rows in them."""
        with self._lock:
            new = [word for word in dict.fromkeys(words) if word not in self._rows]
            if new and len(self._rows) + len(new) > _CACHED_WORDS:
                self._rows, self._tables, new = {}, [], [*dict.fromkeys(words)]
            if new:
                self._add(new)
            vectors, first, inputs = self._tables
            return (Previous(vectors, first), inputs), np.array([self._rows[w] for w in words])

    def _add(self, words: Sequence[Spelling]) -> None:
        vectors, first = self._compose(words)
        parts, start = (vectors, first, self._decoder.rnn.project(vectors)), len(self._rows)
        size = max(_CACHED_WORDS, len(words))
        self._tables = self._tables or [part.new_empty(size, part.size(1)) for part in parts]
        for table, part in zip(self._tables, parts):
            table[start : start + len(words)] = part
        self._rows.update(zip(words, range(start, size)))
