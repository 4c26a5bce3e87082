"""The few fixed shapes that batches are padded to, so that a CUDA graph can replay a step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, islice, zip_longest
from typing import Any, NamedTuple

from onmt_lmm.data.batches import Batch
from onmt_lmm.data.layout import Targets

_MOST_CLASSES = 8  # of like batches. Each gives a snug shape and a roomy one.
_SNUG, _ROOMY = 1, 4  # the slack of each
_SNUG_GROWTH = 1.08  # about what the snug slack adds to a shape's cost
_GRAPH_COST = 0.015  # Another graph has to save this share of all batches' cost.
_MOST_COST = 1.45  # of a shape, over that of the largest batch. This bounds the memory.
_FEWEST_IN_TAIL = 4  # rows at each step that only a longer sequence than any seen would reach


class BatchShape(NamedTuple):
    """The sizes of a batch's tensors. A tuple has one for each step of a loop."""

    sentences: int
    positions: int  # of the encoder
    source_words: int
    source_symbols: int
    extra: int
    units: int
    distinct: int
    forward: tuple[int, ...]
    backward: tuple[int, ...]
    rows: int  # target sentences, with the stemmed ones
    longest: int
    words: int
    word_steps: tuple[int, ...]  # empty for a backbone that has no loop over words
    swaps: int
    rivals: int
    symbols: tuple[int, ...]
    widest: int  # the most symbols that one row has

    @classmethod
    def of(cls, batch: Batch, stepwise: bool) -> BatchShape:
        """The least that a batch can be padded to. That has a sentence of one word to spare."""
        targets: Targets = batch["targets"]
        text, words, distinct = batch.get("text"), targets.words, targets.distinct
        return cls(
            sentences=len(batch["srclen"]),
            positions=int(batch["srclen"].max()),
            source_words=text.classes.size(1) if text else 0,
            source_symbols=text.symbols.size(1) if text else 0,
            extra=text.extra if text else 0,
            units=len(distinct.units),
            distinct=len(targets.beginnings),
            forward=tuple(distinct.forward.sizes),
            backward=tuple(distinct.backward.sizes),
            rows=words.sizes[0] + 1,
            longest=len(words.sizes),
            words=len(targets.previous) + 1,
            word_steps=(words.sizes[0] + 1, *words.sizes[1:]) if stepwise else (),
            swaps=len(targets.positions) - len(targets.previous) - len(targets.rivals),
            rivals=len(targets.rivals),
            symbols=tuple(targets.symbols.sizes),
            widest=targets.by_sentence.shape[1],
        )._consistent()

    def _consistent(self) -> BatchShape:
        """With the sizes that follow from the others."""
        steps = self.word_steps
        rows, longest = (steps[0], len(steps)) if steps else (self.rows, self.longest)
        words = sum(steps) or min(self.words, rows * longest)
        spellings = words + self.swaps + self.rivals
        symbols = spellings, *(min(size, spellings) for size in self.symbols[1:])
        widest = max(self.widest, math.ceil(sum(symbols) / rows))
        return self._replace(
            rows=rows, longest=longest, words=words, symbols=symbols, widest=widest
        )

    @property
    def cost(self) -> float:
        """A rough measure of a step's time and memory, in words of the decoder."""
        attention = self.sentences * self.positions + self.rows * self.longest / 4
        symbols = sum(self.symbols) * (1 + self.source_symbols / 200) / 8
        loops = 20 * len(self.symbols) + 50 * len(self.word_steps)
        return attention + self.words + symbols + loops

    def holds(self, other: BatchShape) -> bool:
        return all(map(_holds, self, other))

    def joined(self, other: BatchShape) -> BatchShape:
        """The least shape that holds both."""
        return BatchShape(*map(_larger, self, other))._consistent()

    def widened(self, slack: int) -> BatchShape:
        """With room for batches like this one. The largest of many lengths varies the most."""

        def count(size: int) -> int:
            return size and math.ceil(size + slack * (0.02 * size + math.sqrt(size) / 2))

        def length(size: int) -> int:
            return math.ceil(size * (1 + 0.03 * slack**2))

        def steps(sizes: tuple[int, ...]) -> tuple[int, ...]:
            longer = (*sizes, *[0] * (length(len(sizes)) - len(sizes)))
            return tuple(max(count(size), _FEWEST_IN_TAIL) for size in longer)

        wider: dict[str, Any] = {
            name: steps(size) if isinstance(size, tuple) else count(size)
            for name, size in self._asdict().items()
        }
        for name in ("source_words", "source_symbols", "longest", "units", "widest"):
            wider[name] = length(getattr(self, name))
        wider["extra"] = self.source_symbols and self.extra + 2 * slack
        if slack == _SNUG:  # Batches are made by these two, so the classes leave no gap in them.
            wider |= {"sentences": self.sentences, "positions": self.positions}
        return BatchShape(**wider)._consistent()


def _holds(size: Any, other: Any) -> bool:
    if isinstance(size, tuple):
        return len(size) >= len(other) and all(map(int.__ge__, size, other))
    return size >= other


def _larger(size: Any, other: Any) -> Any:
    if isinstance(size, tuple):
        return tuple(map(max, zip_longest(size, other, fillvalue=0)))
    return max(size, other)


@dataclass(frozen=True, eq=False)
class _Class:
    shape: BatchShape
    batches: int

    def joined(self, other: _Class) -> _Class:
        return _Class(self.shape.joined(other.shape), self.batches + other.batches)

    @property
    def cost(self) -> float:
        return self.shape.cost * self.batches


def plan(sample: Sequence[BatchShape]) -> list[BatchShape]:
    """Shapes for batches like these, the cheapest first.

    Each batch starts as a class, and two classes are joined wherever that adds the least padding.
    """
    costs = [shape.cost for shape in sample]
    classes, most = [_Class(shape, 1) for shape in sample], max(costs, default=0)

    def waste(first: _Class, second: _Class) -> float:
        both = first.joined(second)
        too_large = both.shape.cost * _SNUG_GROWTH > _MOST_COST * most
        return math.inf if too_large else both.cost - first.cost - second.cost

    wastes = {pair: waste(*pair) for pair in combinations(classes, 2)}
    while wastes:
        first, second = min(wastes, key=wastes.__getitem__)
        bearable = math.inf if len(classes) > _MOST_CLASSES else _GRAPH_COST * sum(costs)
        if wastes[first, second] >= bearable:
            break
        both = first.joined(second)
        classes = [each for each in classes if each not in (first, second)]
        wastes = {pair: w for pair, w in wastes.items() if not (first in pair or second in pair)}
        wastes |= {(each, both): waste(each, both) for each in classes}
        classes.append(both)
    common = sorted(classes, key=lambda each: -each.batches)[:_MOST_CLASSES]
    shapes = [each.shape.widened(_SNUG) for each in common]
    for each in common:
        roomier = (each.shape.widened(slack) for slack in range(_ROOMY, _SNUG, -1))
        shapes += islice((shape for shape in roomier if shape.cost <= _MOST_COST * most), 1)
    return sorted(dict.fromkeys(shapes), key=lambda shape: shape.cost)
