"""The symbols' case, and all that the output head knows of a word that is half spelled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from onmt_lmm.data.layout import Packing
from onmt_lmm.model import hashing
from onmt_lmm.text.inventory import PAD, UNKNOWN
from onmt_lmm.text.words import lower_initial

SYMBOL_BITS, TAIL = 15, 4  # A tail is one number for the last four symbols, the latest highest.
_MOST_EXTRA = 1 << 14  # symbols of one sentence, which is more than a line has characters


class SmallEmbedding(nn.Embedding):
    """It starts near zero, so a row that training seldom sees does no harm."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=0.005)


class WithTables(nn.Module):
    """Its plain tensors move with it. The host would demand buffers of every checkpoint."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        tables = {k: fn(v) for k, v in vars(self).items() if isinstance(v, Tensor)}
        vars(self).update(tables)
        return super()._apply(fn, recurse)


class PartialWords(NamedTuple):
    """M beginnings of words. One table holds their numbers, so a beam reorders them at once."""

    table: Tensor  # (M, 5) the four properties below, and between them the hash in lower case
    starting: int  # The first this many have no symbol yet.
    unlisted: Tensor | None = None  # (M,) the next symbol that the lexicon is to lack

    @property
    def words(self) -> Tensor:
        """Each one's row of the surroundings."""
        return self.table[:, 0]

    @property
    def lengths(self) -> Tensor:
        return self.table[:, 1]

    @property
    def hashes(self) -> Tensor:
        """With the first symbol in lower case."""
        return self.table[:, 2]

    @property
    def folded(self) -> Tensor:
        """(2, M) the hashes and the tails, all in lower case."""
        return self.table[:, 3:].T


class Symbols(WithTables):
    """The inventory's symbols. Higher ids are a sentence's extra symbols."""

    def __init__(self, size: int, texts: Sequence[str]) -> None:
        super().__init__()
        ids = {text: number for number, text in enumerate(texts)}
        every = torch.arange(size + _MOST_EXTRA)
        self.size, self.lower = size, every.clone()
        self.lower[: len(texts)] = torch.tensor([ids.get(lower_initial(t), ids[t]) for t in texts])
        self.inputs = every.masked_fill(every >= size, UNKNOWN)
        # A symbol shifts and multiplies each column of `PartialWords`, and adds its own row.
        zeros, tail = torch.zeros_like(every), _in_tail(self.lower, 1)
        own, lower = hashing.extended(zeros, every), hashing.extended(zeros, self.lower)
        self.first_rows = torch.stack([zeros, zeros + 1, lower, lower, tail], 1)
        self.later_rows = torch.stack([zeros, zeros + 1, own, lower, tail], 1)
        self.shifts = torch.tensor([0, 0, 0, 0, SYMBOL_BITS])
        self.factors = torch.tensor([1, 1, hashing.MULTIPLIER, hashing.MULTIPLIER, 1])

    def known(self, symbols: Tensor) -> Tensor:
        return self.inputs[symbols]

    def folded(self, symbols: Tensor) -> Tensor:
        return self.lower[symbols]

    def with_lower_initial(self, words: Tensor) -> Tensor:
        return torch.cat([self.folded(words[:, :1]), words[:, 1:]], 1)

    def begin(self, words: Tensor) -> PartialWords:
        return PartialWords(pad(words[:, None], (0, 4)), len(words))

    def extend(self, partial: PartialWords, symbols: Tensor) -> PartialWords:
        """Adds a symbol (M,) to each. Either all of them are starting, or none."""
        rows = (self.first_rows if partial.starting else self.later_rows).index_select(0, symbols)
        return PartialWords(torch.addcmul(rows, partial.table >> self.shifts, self.factors), 0)

    def before_each(self, words: Tensor, inputs: Tensor, packing: Packing) -> PartialWords:
        """What `extend` gives at each packed symbol of some words, from its predecessor."""
        grid = packing.grid
        spelled = grid.padded(inputs[:, None], PAD)[..., 0].roll(-1, 1)
        folded = self.folded(spelled)
        hashes = hashing.before_each(torch.stack([self.with_lower_initial(spelled), folded]))
        lengths = torch.arange(grid.shape[1], device=words.device).expand_as(spelled)
        columns = words[:, None].expand_as(spelled), lengths, *hashes, tails(folded, 0)
        return PartialWords(grid.items(torch.stack(columns, 2)), packing.sizes[0])


def _in_tail(symbols: Tensor, back: Tensor | int) -> Tensor:
    return symbols % (1 << SYMBOL_BITS) << SYMBOL_BITS * (TAIL - back)


def tails(symbols: Tensor, first: int) -> Tensor:
    """The tail (..., T) before each place. Before the first place stands the symbol `first`."""
    windows = pad(symbols, (TAIL, -1), value=first).unfold(-1, TAIL, 1)
    return _in_tail(windows, torch.arange(TAIL, 0, -1, device=symbols.device)).sum(-1)
