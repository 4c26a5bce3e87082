"""Which items each of many lists holds, as a sparse matrix."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count, repeat

import numpy as np
from scipy.sparse import csr_matrix


def numbered(items: Iterable[str]) -> dict[str, int]:
    """Each distinct item's place among those, in the order in which they first come."""
    return dict(zip(dict.fromkeys(items), count()))


def occurrences(lists: Sequence[Sequence[str]], columns: Mapping[str, int]) -> csr_matrix:
    """(lists, columns) with an entry of 1 for each item that has a column, in its list's order."""
    ends = np.cumsum([0, *map(len, lists)])
    places = np.fromiter(map(columns.get, chain.from_iterable(lists), repeat(-1)), np.int32)
    kept = np.flatnonzero(places >= 0)
    shape = len(lists), max(columns.values(), default=-1) + 1
    return csr_matrix((np.ones(len(kept)), places[kept], kept.searchsorted(ends)), shape)


def presence(lists: Sequence[Sequence[str]], columns: Mapping[str, int]) -> csr_matrix:
    """(lists, columns) whether each list has an item of each column."""
    found = occurrences(lists, columns)
    found.sum_duplicates()
    found.data[:] = 1
    return found
