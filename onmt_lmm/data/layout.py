"""Sequences of unequal length, laid out so that nothing is computed on padding.

The data loader builds these on the CPU. Step sizes stay Python integers, so a loop over a layout
never waits for the device.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from functools import reduce
from itertools import chain, compress, count, takewhile
from operator import iadd
from typing import Any, Callable, TypeVar

import numpy as np
import torch
from torch import Tensor

from onmt_lmm.data.transfer import uploaded
from onmt_lmm.text.copyable import Copyable, WordClass
from onmt_lmm.text.inventory import END_OF_SENTENCE, PAD, START, Spelling

FIRST_WORD: Spelling = (START,)
LAST_WORD: Spelling = (END_OF_SENTENCE,)
STEM_PATTERN = -1  # the last pattern, which is all zeros
BEGINNING = 10  # the symbols of a word that the lexicon reads back and the memory keeps

_T = TypeVar("_T", bound="Layout")
_Result = TypeVar("_Result")


def _lengths(sequences: Iterable[Sized]) -> np.ndarray:
    return np.fromiter(map(len, sequences), np.int64)


def _end_to_end(sequences: Iterable[Iterable[int]]) -> np.ndarray:
    """Of ids, none of them negative. This takes a third of the time of `np.fromiter`."""
    every: list[int] = reduce(iadd, sequences, [])
    return np.frombuffer(array("Q", every), np.int64)


def _table(items: np.ndarray, lengths: np.ndarray, padding: int) -> np.ndarray:
    """From the items (N, ...) of B sequences, end to end, to (B, T, ...)."""
    real = np.arange(lengths.max()) < lengths[:, None]
    table = np.full((*real.shape, *items.shape[1:]), padding, np.int64)
    table[real] = items
    return table


def padded_rows(rows: Sequence[Sequence[int]], padding: int) -> Tensor:
    return torch.from_numpy(_table(_end_to_end(rows), _lengths(rows), padding))


def _beginnings(symbols: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    steps, starts = np.arange(BEGINNING), lengths.cumsum() - lengths
    first = symbols.take(starts[:, None] + steps, mode="clip")
    first[steps >= lengths[:, None]] = PAD
    return first


def beginnings(words: Sequence[Spelling]) -> Tensor:
    """The first symbols (N, D) of each word, padded."""
    return torch.from_numpy(_beginnings(_end_to_end(words), _lengths(words)))


class Layout:
    """A dataclass of index tensors that move between devices and processes together."""

    def to(self: _T, device: torch.device | str) -> _T:
        return to_device(torch.device(device), self)[0]

    # Between processes each tensor would hold a file descriptor, and loader workers queue
    # hundreds of batches. Arrays travel by value.
    def __getstate__(self) -> dict[str, Any]:
        return {k: v.cpu().numpy() if isinstance(v, Tensor) else v for k, v in vars(self).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            vars(self)[name] = torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def map_tensors(value: Any, change: Callable[[Tensor], Any]) -> Any:
    if isinstance(value, Layout):
        return type(value)(
            **{name: map_tensors(part, change) for name, part in vars(value).items()}
        )
    return change(value) if isinstance(value, Tensor) else value


def to_device(device: torch.device, *values: Any) -> list[Any]:
    """Moves arrays, tensors and layouts together. Any other value stays as it is."""
    given = [torch.from_numpy(v) if isinstance(v, np.ndarray) else v for v in values]
    if device.type == "cpu":
        return [map_tensors(value, lambda tensor: tensor.to(device)) for value in given]
    tensors: list[Tensor] = []
    for value in given:
        map_tensors(value, tensors.append)
    moved = iter(uploaded(tensors, device))
    return [map_tensors(value, lambda _: next(moved)) for value in given]


@dataclass(frozen=True)
class Grid(Layout):
    """Where N items lie in a padded table, in which each sentence has a row."""

    shape: tuple[int, int]
    places: Tensor  # (N,)

    @classmethod
    def of(cls, rows: np.ndarray) -> Grid:
        """For items in these rows (N,)."""
        counts, order = (
            np.bincount(rows),
            rows.astype(np.min_scalar_type(rows.max())).argsort(kind="stable"),
        )
        columns, width = np.empty_like(rows), int(counts.max())
        columns[order] = np.arange(len(rows)) - (counts.cumsum() - counts).repeat(counts)
        return cls((len(counts), width), torch.from_numpy(rows * width + columns))

    @property
    def rows(self) -> Tensor:
        """(N,) each item's sentence."""
        return self.places // self.shape[1]

    def padded(self, items: Tensor, padding: float = 0) -> Tensor:
        """(N, D) to (B, T, D)."""
        table = items.new_full((self.shape[0] * self.shape[1], items.size(1)), padding)
        return table.index_copy_(0, self.places, items).unflatten(0, self.shape)

    def items(self, table: Tensor) -> Tensor:
        return table.flatten(0, 1).index_select(0, self.places)


@dataclass(frozen=True)
class FullGrid(Grid):
    """One with an item in every place, so that nothing has to be moved."""

    @classmethod
    def sized(cls, rows: int, columns: int, device: torch.device) -> FullGrid:
        return cls((rows, columns), torch.arange(rows * columns, device=device))

    def padded(self, items: Tensor, padding: float = 0) -> Tensor:
        return items.unflatten(0, self.shape)

    def items(self, table: Tensor) -> Tensor:
        return table.flatten(0, 1)


@dataclass(frozen=True)
class Packing(Layout):
    """Where the N items of B sequences lie: all first items, longest sequence first, and so on."""

    sizes: list[int]  # how many sequences reach each step
    grid: Grid  # with the longest sequence first
    order: Tensor  # (B,) the sequences, longest first
    owner: Tensor  # (N,) each item's sequence
    rank: Tensor  # (N,) and that sequence's place in `order`
    source: Tensor  # (N,) each item's place when the sequences are laid end to end

    @classmethod
    def of(cls, sequences: Sequence[Sequence[object]]) -> Packing:
        """The packing of sequences, none of them empty."""
        return cls.of_lengths(_lengths(sequences))

    @classmethod
    def of_lengths(cls, lengths: np.ndarray) -> Packing:
        order = np.argsort(-lengths, kind="stable")
        sizes = np.bincount(lengths)[:0:-1].cumsum()[::-1]
        step = np.arange(len(sizes)).repeat(sizes)
        rank = np.arange(len(step)) - (sizes.cumsum() - sizes).repeat(sizes)
        owner = order[rank]
        source = (np.cumsum(lengths) - lengths)[owner] + step
        places, *indices = map(
            torch.from_numpy, (rank * len(sizes) + step, order, owner, rank, source)
        )
        return cls(sizes.tolist(), Grid((len(order), len(sizes)), places), *indices)

    def pack(self, sequences: Iterable[Iterable[int]]) -> Tensor:
        """Sequences of this packing's lengths as one (N,) tensor."""
        return torch.from_numpy(_end_to_end(sequences))[self.source]


@dataclass(frozen=True)
class Trie(Layout):
    """The N distinct beginnings of B sequences, shortest first. A GRU reads each of them once."""

    sizes: list[int]  # how many there are of each length
    symbols: Tensor  # (N,) each one's last
    parents: Tensor  # (N,) its place, without that symbol, among those of that length
    ends: Tensor  # (B,) the whole sequences

    @classmethod
    def of(cls, padded: np.ndarray) -> Trie:
        """From sequences (B, T) that are padded with −1, none of them empty."""
        # NumPy sorts integers of up to 16 bits by radix.
        narrow = padded.T.astype(np.min_scalar_type(-1 - padded.max()), order="C")
        order = np.lexsort(narrow[::-1])
        columns = narrow.take(order, 1)
        real = columns >= 0
        new = real.copy()
        new[:, 1:] &= np.logical_or.accumulate(columns[:, 1:] != columns[:, :-1])
        places, sizes = new.cumsum(1) - 1, new.sum(1)
        last = real.sum(0) - 1
        ends = (sizes.cumsum() - sizes)[last] + places[last, np.arange(len(order))]
        indices = (columns[new].astype(np.int64), np.roll(places, 1, 0)[new], ends[order.argsort()])
        return cls(sizes.tolist(), *map(torch.from_numpy, indices))


@dataclass(frozen=True)
class WordList(Layout):
    """Words for the composer, to be read in both directions."""

    units: Tensor  # the distinct symbols. The tries hold places in this
    forward: Trie
    backward: Trie

    @classmethod
    def of(cls, words: Sequence[Spelling]) -> WordList:
        symbols, lengths = _end_to_end(words), _lengths(words)
        used = np.bincount(symbols) > 0
        units, places = np.flatnonzero(used), (used.cumsum() - 1)[symbols]
        forward, backward = _table(places, lengths, -1), _table(places[::-1], lengths[::-1], -1)
        return cls(torch.from_numpy(units), Trie.of(forward), Trie.of(backward[::-1]))


@dataclass(frozen=True)
class SourceText(Layout):
    """What can be copied for B sentences, of up to W words and C symbols.

    A sentence's own words come first, and then the dictionary's hints for them.
    """

    symbols: Tensor  # (B, C) the words' spellings, end to end
    owners: Tensor  # (B, C) each symbol's word
    beginnings: Tensor  # (B, W, D)
    classes: Tensor  # (B, W) a `WordClass`, or after those a hint's grade
    spans: Tensor  # (B, W, 2) each word's start and end among the encoder's positions
    offsets: Tensor  # (B, W) how far a hint lies after its word, or 0 for a word
    patterns: Tensor  # (B, W) that each would have as a target word
    extra: int  # the most extra symbols that a sentence has

    @classmethod
    def of(
        cls, sentences: Sequence[Copyable], pattern: Callable[[Spelling], int] | None = None
    ) -> SourceText:
        def padded(items: np.ndarray, lengths: np.ndarray, padding: int = 0) -> Tensor:
            return torch.from_numpy(_table(items, lengths, padding))

        every = [[*each.spellings, *each.hints.spellings] for each in sentences]
        spellings, counts = [*chain.from_iterable(every)], _lengths(every)
        symbols, lengths = _end_to_end(spellings), _lengths(spellings)
        places = np.arange(len(spellings)) - (counts.cumsum() - counts).repeat(counts)
        words = _end_to_end(chain(range(len(s.spellings)), s.hints.places) for s in sentences)
        own, offsets = _lengths(each.spellings for each in sentences), places - words
        facts = np.concatenate([each.facts for each in sentences])
        facts = facts[words + (own.cumsum() - own).repeat(counts)]
        facts[offsets > 0, 0] = len(WordClass) + _end_to_end(s.hints.grades for s in sentences)
        patterns = _end_to_end([map(pattern, spellings)]) if pattern else np.zeros_like(places)
        sizes = _table(lengths, counts, 0).sum(1)
        return cls(
            symbols=padded(symbols, sizes, PAD),
            owners=padded(places.repeat(lengths), sizes),
            beginnings=padded(_beginnings(symbols, lengths), counts, PAD),
            classes=padded(facts[:, 0], counts),
            spans=padded(facts[:, 1:], counts),
            offsets=padded(offsets, counts),
            patterns=padded(patterns, counts),
            extra=max(len(sentence.extra) for sentence in sentences),
        )

    def resized(
        self, resize: Callable[[Tensor, int, int], Tensor], words: int, symbols: int, extra: int
    ) -> SourceText:
        """`resize` is given each table, its new number of columns, and its padding."""
        tables = {
            name: resize(
                table,
                symbols if name in ("symbols", "owners") else words,
                PAD if name in ("symbols", "beginnings") else 0,
            )
            for name, table in vars(self).items()
            if name != "extra"
        }
        return SourceText(**tables, extra=extra)

    def members(self, positions: int) -> Tensor:
        """(B, L, W) whether each of the encoder's positions is in each word."""
        places = torch.arange(positions, device=self.spans.device)[:, None]
        return (self.spans[:, None, :, 0] <= places) & (places < self.spans[:, None, :, 1])


@dataclass(frozen=True)
class Targets(Layout):
    """A batch of target sentences. Each ends with a word that is the end-of-sentence symbol.

    Training may add two things that are no part of the likelihood. A *stemmed* sentence is a copy
    of one with no endings, whose words all have `STEM_PATTERN`. A *swap* is another form of a word,
    to be spelled in its place. A *rival* is a word again, with another pattern that it may have.
    The spellings are those of the packed words, then the swaps, and then the rivals.
    With `hide_swaps`, the lexicon is to lack a swap's symbols from where it leaves its word.
    """

    distinct: WordList
    beginnings: Tensor  # (distinct words, D)
    words: Packing  # of the sentences' words
    sources: Tensor  # (sentences,) each one's source, longest sentence first
    previous: Tensor  # (words,) the word before each word, as its place in `distinct`
    positions: Tensor  # (spellings,) the packed word that each stands at
    patterns: Tensor  # (spellings,)
    counted: Tensor  # (spellings,) whether each is part of the likelihood
    rivals: Tensor  # (rivals,) the log of each one's weight, against its word's 1
    size: int  # the number of symbols in the likelihood
    symbols: Packing  # of the spellings' symbols
    by_sentence: Grid  # of those symbols, with the rows of `words.grid`
    inputs: Tensor  # (symbols,) the symbol before each symbol
    outputs: Tensor  # (symbols,)
    unlisted: Tensor  # (symbols,) the symbol that the lexicon is to lack there, or `PAD`

    @classmethod
    def of(
        cls,
        sentences: Sequence[Sequence[Spelling]],
        pattern: Callable[[Spelling], int] = lambda word: 0,
        swap: Callable[[Spelling], Spelling | None] = lambda word: None,
        stemmed: Callable[[Sequence[Spelling]], Sequence[Spelling] | None] = lambda words: None,
        rival: Callable[[Spelling], tuple[int, float] | None] = lambda word: None,
        hide_swaps: bool = False,
    ) -> Targets:
        copies = {source: copy for source, copy in enumerate(map(stemmed, sentences)) if copy}
        every = [(*sentence, LAST_WORD) for sentence in (*sentences, *copies.values())]
        words = Packing.of(every)
        before = [*chain.from_iterable((FIRST_WORD, *sentence[:-1]) for sentence in every)]
        places = dict(zip(dict.fromkeys(before), count()))
        end_to_end = [*chain.from_iterable(every)]
        spellings = [*map(end_to_end.__getitem__, words.source.tolist())]
        is_real = words.owner.numpy() < len(sentences)
        real_places, real = is_real.nonzero()[0], [*compress(spellings, is_real.tolist())]
        patterns = np.full(len(spellings), STEM_PATTERN)
        patterns[real_places] = [*map(pattern, real)]
        swapped, swaps = _found(real_places, map(swap, real))
        rivalled, rivals = _found(real_places, map(rival, real))
        more_patterns = [*map(pattern, swaps), *(each for each, _ in rivals)]
        spellings += [*swaps, *map(spellings.__getitem__, rivalled)]
        ids, lengths = _end_to_end(spellings), _lengths(spellings)
        symbols, starts = Packing.of_lengths(lengths), lengths.cumsum() - lengths
        inputs, unlisted = np.roll(ids, 1), np.full_like(ids, PAD)
        inputs[starts] = START
        if hide_swaps:
            tails = [*map(_from_difference, swaps, map(spellings.__getitem__, swapped))]
            hidden = _end_to_end(tails)
            unlisted[lengths[: len(is_real)].sum() :][: len(hidden)] = hidden
        packed, positions = (
            symbols.source.numpy(),
            _end_to_end([range(len(is_real)), swapped, rivalled]),
        )
        return cls(
            distinct=WordList.of([*places]),
            beginnings=beginnings([*places]),
            words=words,
            sources=torch.tensor([*range(len(sentences)), *copies])[words.order],
            previous=words.pack([map(places.__getitem__, before)]),
            positions=torch.from_numpy(positions),
            patterns=torch.from_numpy(np.append(patterns, np.array(more_patterns, np.int64))),
            counted=torch.from_numpy(np.append(is_real, np.zeros(len(more_patterns), bool))),
            rivals=torch.tensor([weight for _, weight in rivals]),
            size=int(lengths[real_places].sum()),
            symbols=symbols,
            by_sentence=Grid.of(words.rank.numpy()[positions[symbols.owner.numpy()]]),
            inputs=torch.from_numpy(inputs[packed]),
            outputs=torch.from_numpy(ids[packed]),
            unlisted=torch.from_numpy(unlisted[packed]),
        )


def _found(
    places: np.ndarray, results: Iterable[_Result | None]
) -> tuple[list[int], list[_Result]]:
    """The places that have a result, and those results."""
    every = [*results]
    return [*compress(places.tolist(), every)], [*filter(None, every)]


def _from_difference(form: Spelling, word: Spelling) -> Spelling:
    """The form, with `PAD` for as long as it is spelled as the word is."""
    shared = sum(takewhile(bool, map(int.__eq__, form, word)))
    return (PAD,) * shared + form[shared:]
