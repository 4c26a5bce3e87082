"""Viterbi search in FlatCat's hidden Markov model. A cost is a negative log-probability."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from operator import add

CATEGORIES = ("PRE", "STM", "SUF", "ZZZ")  # prefix, stem, suffix, non-morpheme
EDGE = len(CATEGORIES)  # the state before and after a word
LONGEST = 40  # characters in a morph, which keeps search linear in the length of a word

Costs = Sequence[float]  # one for each category
Emissions = Mapping[str, Costs]

_UNKNOWN = (1000.0,) * EDGE  # a character that is no morph: dearer than any way around it


class Chain:
    """The transitions, `costs[from][to]`, over the categories and then `EDGE`."""

    def __init__(self, costs: Sequence[Costs]) -> None:
        self.costs = costs
        self._into = [*zip(*costs[:EDGE])]

    def tag(self, emissions: Sequence[Costs], left: int = EDGE, right: int = EDGE) -> list[int]:
        """The best categories for a run of morphs between two states."""
        columns = [[*map(add, self.costs[left], emissions[0])]]
        for emission in emissions[1:]:
            columns.append([*map(add, self._onward(columns[-1]), emission)])
        states = [right]
        for column in reversed(columns):
            states.append(self._best(column, states[-1]))
        return states[:0:-1]

    def segment(self, word: str, first: Emissions, later: Emissions) -> list[tuple[str, int]]:
        """The best morphs and their categories, given those that may start a word or follow."""
        size = len(word)
        columns = [[math.inf] * EDGE for _ in range(size + 1)]
        starts = [[0] * EDGE for _ in range(size + 1)]
        for start in range(size):
            entry = self._onward(columns[start]) if start else self.costs[EDGE]
            find = (later if start else first).get
            for end in range(start + 1, min(size, start + LONGEST) + 1):
                emission = find(word[start:end])
                if emission is None:
                    if end > start + 1:
                        continue
                    emission = _UNKNOWN
                column = columns[end]
                for state, cost in enumerate(map(add, entry, emission)):
                    if cost < column[state]:
                        column[state], starts[end][state] = cost, start
        morphs, end, state = [], size, EDGE
        while end:
            state = self._best(columns[end], state)
            start = starts[end][state]
            morphs.append((word[start:end], state))
            end = start
        return morphs[::-1]

    def _onward(self, column: Costs) -> list[float]:
        """The least cost of entering each category next."""
        p, s, u, z = column
        return [min(p + a, s + b, u + c, z + d) for a, b, c, d in self._into[:EDGE]]

    def _best(self, column: Costs, following: int) -> int:
        costs = [*map(add, column, self._into[following])]
        return costs.index(min(costs))
