"""The edit distance of sacreBLEU's TER, which keeps to a band around the matrix's diagonal.

sacreBLEU stores whole rows, and fills all those after a shift again. Here a row is only its band,
and a shift costs only the rows that it changes, so a paragraph is cheap.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress, count
from operator import add, ne
from typing import NamedTuple

from sacrebleu.metrics import lib_ter

_FAR = 10**9  # the cost of a cell outside the band


class _Row(NamedTuple):
    start: int  # the column of its first cost
    costs: list[int]

    def at(self, column: int) -> int:
        inside = 0 <= column - self.start < len(self.costs)
        return self.costs[column - self.start] if inside else _FAR


def _bands(rows: int, columns: int) -> list[range]:
    """The columns of each row, as in `lib_ter.BeamEditDistance`."""
    ratio, width = columns / max(rows, 1), lib_ter._BEAM_WIDTH
    if ratio / 2 > width:
        width = math.ceil(ratio / 2 + width)
    bands = [range(columns + 1)]
    for row in range(1, rows + 1):
        middle = math.floor(row * ratio)
        end = columns + 1 if row == rows else min(columns + 1, middle + width)
        bands.append(range(max(0, middle - width), end))
    return bands


def _filled(
    first: _Row, words: Iterable[str], reference: Sequence[str], bands: Iterable[range]
) -> list[_Row]:
    """Returns `first` and a row for each word. `reference` has a blank for column 0."""
    rows = [first]
    for word, band in zip(words, bands):
        start, costs = rows[-1]
        skipped = band.start - 1 - start
        above = [_FAR] * -skipped + costs[max(skipped, 0) :] + [_FAR] * len(band)
        cost, costs = _FAR, []
        for diagonal, up, wanted in zip(above, above[1:], reference[band.start : band.stop]):
            cost = min(diagonal + (wanted != word), up + 1, cost + 1)
            costs.append(cost)
        rows.append(_Row(band.start, costs))
    return rows


class EditMatrix:
    """The costs of turning each beginning of `words` into each beginning of `reference`."""

    def __init__(self, words: list[str], reference: list[str]) -> None:
        self._words, self._reference = words, ["", *reference]
        self._bands = _bands(len(words), len(reference))
        top = _Row(0, list(self._bands[0]))
        self._forward = _filled(top, words, self._reference, self._bands[1:])
        self.distance = self._forward[-1].costs[-1]

    @cached_property
    def _backward(self) -> list[_Row]:
        """The costs from each cell to the end, with rows and columns in reverse."""
        end = len(self._reference)
        last, *bands = (range(end - band.stop, end - band.start) for band in self._bands[::-1])
        reference = ["", *self._reference[:0:-1]]
        return _filled(_Row(0, list(last)), reversed(self._words), reference, bands)

    def distance_of(self, shifted: list[str]) -> int:
        """The distance for the same words in another order."""
        if not (changed := list(compress(count(), map(ne, shifted, self._words)))):
            return self.distance
        start, end = changed[0], changed[-1] + 1
        bands = self._bands[start + 1 : end + 1]
        row = _filled(self._forward[start], shifted[start:end], self._reference, bands)[-1]
        return min(map(add, row.costs, reversed(self._backward[-1 - end].costs)))

    def trace(self) -> str:
        """The edits in sacreBLEU's letters. A tie goes to a substitution, then to a deletion."""
        row, column, edits = len(self._words), len(self._reference) - 1, []
        while row:
            cost, above = self._forward[row].at(column), self._forward[row - 1]
            differs = self._words[row - 1] != self._reference[column]
            if above.at(column - 1) + differs == cost:
                edits.append(lib_ter._OP_SUB if differs else lib_ter._OP_NOP)
                row, column = row - 1, column - 1
            elif above.at(column) + 1 == cost:
                edits.append(lib_ter._OP_DEL)
                row -= 1
            else:
                edits.append(lib_ter._OP_INS)
                column -= 1
        return lib_ter._OP_INS * column + "".join(reversed(edits))
