"""Telling a translation that goes round in circles from one that repeats what its source does.

A repeat makes the next repeat likelier, so a length penalty can rank an endless loop first.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from operator import eq
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from onmt_lmm.text.copyable import Copyable
from onmt_lmm.text.inventory import Spelling

LONGEST_PHRASE = 12  # in words, or inside a word in symbols
LONGEST_RUN = 12  # Up to this many symbols are no loop, so that a trillion keeps its zeros.


def most_in_a_row(units: Sequence[Hashable]) -> int:
    """The most times that a phrase stands in a row, which is 1 where none is repeated."""
    most = 1
    for size in range(1, min(LONGEST_PHRASE, len(units) - len({*units})) + 1):
        same = bytes(map(eq, units[size:], units))
        while b"\1" * (most * size) in same:
            most += 1
    return most


def closing_loops(
    latest: Tensor, times: Tensor, longest: int = LONGEST_PHRASE, least: int = 0
) -> Tensor:
    """For sequences (..., T) with their latest unit first: whether each of the `longest` latest
    units would, if it came next, make a phrase stand over `times` (...) in a row, and so fill
    over `least` places."""
    size = latest.size(-1)
    periods = torch.arange(1, min(longest, size) + 1, device=latest.device)
    earlier = pad(latest, (-1, len(periods)), value=-1).unfold(-1, size, 1)
    needed = torch.maximum(periods * times[..., None] - 1, least - periods)
    compared = torch.arange(size, device=latest.device) < needed[..., None]
    return ~((earlier != latest[..., None, :]) & compared).any(-1)


class Repeats(NamedTuple):
    """Those of a source sentence."""

    in_a_row: int = 1
    spans: Mapping[int, int] = {}  # how often it has each symbol that stands for a whole span
    inside_words: int = 1  # in a row, of a phrase of symbols

    @classmethod
    def of(cls, tokens: Sequence[Hashable], text: Copyable | None) -> Repeats:
        in_a_row = most_in_a_row(tokens)
        if text is None:
            return cls(in_a_row, {}, in_a_row)
        inside = (most_in_a_row(word) for word in text.spellings if len(word) > LONGEST_RUN)
        return cls(in_a_row, text.spans() if text.extra else {}, max([in_a_row, *inside]))


class Blocking(NamedTuple):
    """No n-gram of words may be repeated, unless it holds one of the ignored words."""

    n: int
    ignored: frozenset[Spelling] = frozenset()

    def barred(self, latest: Tensor, ignored: Tensor) -> Tensor:
        """For the hashes (..., T) of some prefixes' words, the latest first and then zeros, those
        of the words that may not come next, or 0. `ignored` are those words' hashes."""
        grams = pad(latest, (0, self.n - 1)).unfold(-1, self.n, 1)
        same = (grams[..., 1:] == grams[..., :1, :-1]).all(-1)
        counted = (grams != 0) & (grams[..., None] != ignored).all(-1)
        return latest * (same & counted.all(-1))

    def ends_in_repeat(self, words: Sequence[Spelling]) -> bool:
        """The same for one sequence of words, which a flat search has on the host."""
        last, earlier = words[-self.n :], range(len(words) - self.n)
        return any(words[at : at + self.n] == last for at in earlier) and not self.ignored & {*last}
