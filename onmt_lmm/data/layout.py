"""Sequences of unequal length, laid out so that nothing is computed on padding.

The data loader builds these on the CPU. Step sizes stay Python integers, so a loop over a layout
never waits for the device.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress, takewhile
from typing import Any, Callable, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from onmt_lmm.data.transfer import uploaded
from onmt_lmm.text.copyable import Copyable
from onmt_lmm.text.inventory import END_OF_SENTENCE, PAD, START, Spelling

FIRST_WORD: Spelling = (START,)
LAST_WORD: Spelling = (END_OF_SENTENCE,)
STEM_PATTERN = -1  # the last pattern, which is all zeros
_BEGINNING = 10  # the symbols of a word that the lexicon reads back and the memory keeps

_T = TypeVar("_T", bound="Layout")


def beginnings(words: Sequence[Spelling]) -> Tensor:
    """The first symbols (N, D) of each word, padded."""
    padding = (PAD,) * _BEGINNING
    return torch.from_numpy(np.array([(*word, *padding)[:_BEGINNING] for word in words], np.int64))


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


def _mapped(value: Any, change: Callable[[Tensor], Any]) -> Any:
    if isinstance(value, Layout):
        return type(value)(**{name: _mapped(part, change) for name, part in vars(value).items()})
    return change(value) if isinstance(value, Tensor) else value


def to_device(device: torch.device, *values: Any) -> list[Any]:
    """Moves arrays, tensors and layouts together. Any other value stays as it is."""
    given = [torch.from_numpy(v) if isinstance(v, np.ndarray) else v for v in values]
    if device.type == "cpu":
        return [_mapped(value, lambda tensor: tensor.to(device)) for value in given]
    tensors: list[Tensor] = []
    for value in given:
        _mapped(value, tensors.append)
    moved = iter(uploaded(tensors, device))
    return [_mapped(value, lambda _: next(moved)) for value in given]


@dataclass(frozen=True)
class Grid(Layout):
    """Where N items lie in a padded table, in which each sentence has a row."""

    shape: tuple[int, int]
    places: Tensor  # (N,)

    @classmethod
    def of(cls, rows: np.ndarray) -> Grid:
        """For items that come in the order of their rows (N,)."""
        columns = np.arange(len(rows)) - rows.searchsorted(rows)
        width = int(columns.max()) + 1
        return cls((int(rows[-1]) + 1, width), torch.from_numpy(rows * width + columns))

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
        lengths = np.array([len(sequence) for sequence in sequences])
        order = np.argsort(-lengths, kind="stable")
        step, rank = np.nonzero(np.arange(lengths.max())[:, None] < lengths[order])
        owner = order[rank]
        source = (np.cumsum(lengths) - lengths)[owner] + step
        sizes = np.bincount(step).tolist()
        places, *indices = map(
            torch.from_numpy, (rank * len(sizes) + step, order, owner, rank.copy(), source)
        )
        return cls(sizes, Grid((len(order), len(sizes)), places), *indices)

    def pack(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        """Sequences of this packing's lengths as one (N,) tensor."""
        return torch.from_numpy(np.fromiter(chain(*sequences), dtype=np.int64))[self.source]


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
        order = np.lexsort(padded.T[::-1])
        columns = padded[order].T
        real = columns >= 0
        new = real & np.logical_or.accumulate(np.diff(columns, prepend=-1) != 0)
        places, sizes = new.cumsum(1) - 1, new.sum(1)
        last = real.sum(0) - 1
        ends = (sizes.cumsum() - sizes)[last] + places[last, np.arange(len(order))]
        indices = (columns[new], np.roll(places, 1, 0)[new], ends[np.argsort(order)])
        return cls(sizes.tolist(), *map(torch.from_numpy, indices))


@dataclass(frozen=True)
class WordList(Layout):
    """Words for the composer, to be read in both directions."""

    units: Tensor  # the distinct symbols. The tries hold places in this
    forward: Trie
    backward: Trie

    @classmethod
    def of(cls, words: Sequence[Spelling]) -> WordList:
        units, symbols = np.unique(np.fromiter(chain(*words), np.int64), return_inverse=True)
        lengths = np.array([*map(len, words)])
        real = np.arange(lengths.max()) < lengths[:, None]
        forward, backward = np.full((2, *real.shape), -1)
        forward[real] = symbols
        backward[::-1][real[::-1]] = symbols[::-1]
        return cls(torch.from_numpy(units), Trie.of(forward), Trie.of(backward))


@dataclass(frozen=True)
class SourceText(Layout):
    """What can be copied from B sentences of up to W words and C symbols."""

    symbols: Tensor  # (B, C) the words' spellings, end to end
    owners: Tensor  # (B, C) each symbol's word
    beginnings: Tensor  # (B, W, D)
    classes: Tensor  # (B, W)
    spans: Tensor  # (B, W, 2) each word's start and end among the encoder's positions
    extra: int  # the most extra symbols that a sentence has

    @classmethod
    def of(cls, sentences: Sequence[Copyable]) -> SourceText:
        def padded(rows: list[Tensor], value: int = 0) -> Tensor:
            return pad_sequence(rows, batch_first=True, padding_value=value)

        spellings = [word for sentence in sentences for word in sentence.spellings]
        counts = [len(sentence.spellings) for sentence in sentences]
        lengths = torch.from_numpy(np.array([*map(len, spellings)])).split(counts)
        owners = [torch.repeat_interleave(each) for each in lengths]
        symbols = torch.from_numpy(np.fromiter(chain(*spellings), np.int64))
        facts = padded([torch.from_numpy(sentence.facts) for sentence in sentences]).long()
        return cls(
            symbols=padded([*symbols.split([*map(len, owners)])], PAD),
            owners=padded(owners),
            beginnings=padded([*beginnings(spellings).split(counts)], PAD),
            classes=facts[..., 0],
            spans=facts[..., 1:],
            extra=max(len(sentence.extra) for sentence in sentences),
        )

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
        every, places = [*sentences, *copies.values()], {FIRST_WORD: 0}
        previous = [[0, *(places.setdefault(w, len(places)) for w in s)] for s in every]
        words = Packing.of(previous)
        end_to_end = [word for sentence in every for word in (*sentence, LAST_WORD)]
        spellings = [end_to_end[place] for place in words.source.tolist()]
        counted = (words.owner < len(sentences)).tolist()
        patterns = [pattern(w) if real else STEM_PATTERN for w, real in zip(spellings, counted)]
        others = (real and swap(word) for word, real in zip(spellings, counted))
        swaps = {place: other for place, other in enumerate(others) if other}
        seconds = (real and rival(word) for word, real in zip(spellings, counted))
        rivals = {place: second for place, second in enumerate(seconds) if second}
        spellings += [*swaps.values(), *(spellings[place] for place in rivals)]
        patterns += [*map(pattern, swaps.values()), *(each for each, _ in rivals.values())]
        symbols, unlisted = Packing.of(spellings), [(PAD,) * len(each) for each in spellings]
        for number, (place, other) in enumerate(swaps.items() if hide_swaps else (), len(counted)):
            shared = sum(takewhile(bool, map(int.__eq__, spellings[place], other)))
            unlisted[number] = (PAD,) * shared + other[shared:]
        return cls(
            distinct=WordList.of(list(places)),
            beginnings=beginnings(list(places)),
            words=words,
            sources=torch.tensor([*range(len(sentences)), *copies])[words.order],
            previous=words.pack(previous),
            positions=torch.tensor([*range(len(counted)), *swaps, *rivals]),
            patterns=torch.tensor(patterns),
            counted=torch.tensor(counted + [False] * (len(swaps) + len(rivals))),
            rivals=torch.tensor([weight for _, weight in rivals.values()]),
            size=sum(map(len, compress(spellings, counted))),
            symbols=symbols,
            inputs=symbols.pack([(START, *spelling[:-1]) for spelling in spellings]),
            outputs=symbols.pack(spellings),
            unlisted=symbols.pack(unlisted),
        )
