"""A memory of the last words, which pushes down or up the letters that would say one again.

The speller cannot learn "not that again" one word at a time. The push comes after copying, so it
also holds for a word that was copied.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from onmt_lmm.model import hashing
from onmt_lmm.model.characters.symbols import PartialWords, Symbols
from onmt_lmm.model.characters.term import NextWords, Term
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import State
from onmt_lmm.text.inventory import START

REMEMBERED = 16  # words
_KEY_SIZE = 32


class Recalled(NamedTuple):
    """The R words before each of N words, the latest first."""

    said: Tensor  # (N, D, 2, R) their symbols, and the hash of those before each, or −1 for none
    weights: Tensor  # (N, 3, R) of the gates: a constant, and two kinds of likeness


class WordMemory(Term):
    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        self.context = nn.Linear(shape.hidden, _KEY_SIZE)
        self.key = nn.Linear(shape.embedding, _KEY_SIZE)
        self.query = nn.Linear(shape.hidden, _KEY_SIZE)
        self.push = nn.Linear(shape.speller, 3 * REMEMBERED + 3)

    @property
    def projection(self) -> nn.Module:
        return self.push

    def prepare(self, words: NextWords, read: State, symbols: Symbols) -> Recalled:
        """A word is like this one if its context is like this context, or it like this vector."""
        last = symbols.with_lower_initial(words.previous.beginnings)
        said = words.past.window(torch.cat([last, hashing.before_each(last)], 1), REMEMBERED)
        said = said.unflatten(2, (2, -1)).permute(0, 3, 2, 1).contiguous()
        said[:, :, 1].masked_fill_(said[:, :1, 0] <= START, -1)
        projected = self.context(words.contexts), self.key(words.previous.vectors)
        units = normalize(torch.stack([*projected, self.query(words.vectors)], 1).float(), dim=2)
        earlier = words.past.window(units[:, :2].flatten(1), REMEMBERED + 1)
        contexts, keys = earlier.chunk(2, 2)
        likeness = torch.stack([contexts[:, 1:], keys[:, :-1]], 1) * units[:, ::2, None]
        return Recalled(said, pad(likeness.sum(3) / 2, (0, 0, 1, 0), value=1 / 4))

    def pushes(self, gates: Tensor, weights: Tensor) -> Tensor:
        """(M, R) for each remembered word. It has three gates of its own, and shares three."""
        own = torch.add(gates[:, 3:].unflatten(1, (3, -1)), gates[:, :3, None], alpha=2)
        return (own * weights).sum(1)

    def forward(
        self, logits: Tensor, gates: Tensor, own: Recalled, partial: PartialWords, symbols: Symbols
    ) -> Tensor:
        words, starting = partial.words, partial.starting
        nexts, hashes = own.said[words, partial.lengths.clamp(max=own.said.size(1) - 1)].unbind(1)
        pushes = self.pushes(gates, own.weights.index_select(0, words))
        pushes = pushes * (hashes == partial.hashes[:, None])
        if not starting:
            return logits.scatter_add(1, nexts, pushes)
        pushed = torch.zeros_like(logits).scatter_add_(1, nexts, pushes)
        # A first letter is pushed in both cases.
        first = pushed[:starting].index_select(1, symbols.lower[: logits.size(1)])
        return logits + torch.cat([first, pushed[starting:]])
