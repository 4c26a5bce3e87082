"""Telling a translation that goes round in circles from one that repeats what its source does.

A repeat makes the next repeat likelier, so a length penalty can rank an endless loop first.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from onmt_lmm.text.copyable import Copyable
from onmt_lmm.text.inventory import Spelling

LONGEST_PHRASE = 12  # in words


def most_in_a_row(units: Sequence[Hashable]) -> int:
    """The most times that a phrase stands in a row, which is 1 where none is repeated."""
    most = 1
    for size in range(1, LONGEST_PHRASE + 1):
        same = 0
        for unit, earlier in zip(units[size:], units):
            same = same + 1 if unit == earlier else 0
            most = max(most, same // size + 1)
    return most


class Repeats(NamedTuple):
    """Those of a source sentence."""

    in_a_row: int = 1
    spans: Mapping[int, int] = {}  # how often it has each symbol that stands for a whole span

    @classmethod
    def of(cls, tokens: Sequence[Hashable], text: Copyable | None) -> Repeats:
        return cls(most_in_a_row(tokens), text.spans() if text else {})

    def passed(self, words: tuple[Spelling, ...], word: Spelling, extra: float) -> bool:
        """Whether one more word makes a span too frequent, or a phrase over `extra` times so."""
        for span in self.spans.keys() & word if self.spans else ():
            if [*chain(*words, word)].count(span) > self.spans[span]:
                return True
        if len(words) < self.in_a_row + extra or word not in words[-LONGEST_PHRASE:]:
            return False
        words, times = (*words, word), self.in_a_row + int(extra) + 1
        sizes = range(1, min(LONGEST_PHRASE, len(words) // times) + 1)
        return any(words[-size * times :] == words[-size:] * times for size in sizes)
