"""Telling a translation that goes round in circles from one that repeats what its source does.

A repeat makes the next repeat likelier, so a length penalty can rank an endless loop first.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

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


def closing_loops(
    emitted: np.ndarray, times: np.ndarray, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """For flat search: rows of ids (N, T), each with a next id that would complete a loop.

    That is a phrase of up to `longest` ids that stands its row's `times` (N,) in a row.
    """
    back, sizes = emitted[:, ::-1], np.arange(1, longest + 1)
    rows, places = (times[:, None] * sizes <= emitted.shape[1] + 1).nonzero()
    sizes, found = sizes[places], []
    for lag in count():
        whole = lag >= (times[rows] - 1) * sizes - 1
        found.append((rows[whole], back[rows[whole], sizes[whole] - 1]))
        rows, sizes = rows[~whole], sizes[~whole]
        if not len(rows):
            break
        same = back[rows, lag] == back[rows, lag + sizes]
        rows, sizes = rows[same], sizes[same]
    rows, ids = map(np.concatenate, zip(*found))
    return rows, ids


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
