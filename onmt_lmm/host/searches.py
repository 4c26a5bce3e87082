"""What the two ways to search a batch have in common: by word with our beam, or flat."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import dataclass
from itertools import product
from typing import Callable, NamedTuple

import torch
from torch import Tensor

from onmt_lmm.search.word_beam import Words
from onmt_lmm.text.inventory import Inventory
from onmt_lmm.text.words import Word


class Attention(NamedTuple):
    words: list[str]  # of the translation, or its tokens, and then its end
    weights: list[list[float]]  # of each on the source's positions


class Translation(NamedTuple):
    text: str
    score: float  # the log-probability over the length penalty, less any coverage penalty
    attention: Attention | None = None  # under `-attn_debug`


@dataclass(frozen=True)
class LengthLimit:
    """The host's rule, but for each sentence and not for each batch."""

    most: int
    ratio: float

    def words(self, source_lengths: Tensor) -> Tensor:
        if self.ratio <= 0:
            return torch.full_like(source_lengths, self.most)
        return (source_lengths * self.ratio + 5).long().clamp(max=self.most)


def repeats(opt: Namespace, inventory: Inventory) -> Callable[[Words], bool]:
    """Whether some words end in an n-gram that `-block_ngram_repeat` forbids."""
    n, joins = opt.block_ngram_repeat, [*product((False, True), repeat=2)]
    free = {inventory.spell(Word(text, *j)) for text in opt.ignore_when_blocking for j in joins}

    def repeated(words: Words) -> bool:
        earlier = (words[start : start + n] for start in range(len(words) - n))
        return words[-n:] in earlier and free.isdisjoint(words[-n:])

    return repeated
