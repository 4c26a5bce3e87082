"""Padding a batch to a fixed shape. It adds items and changes no real one.

An added symbol's output is `PAD`, and an added spelling or word has only such symbols. That is how
the loss tells them. Their indices are spread over many rows, or a GPU's atomic adds would queue.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from onmt_lmm.data.batches import Batch
from onmt_lmm.data.layout import Grid, Layout, Packing, SourceText, Targets, Trie, WordList
from onmt_lmm.data.shapes import BatchShape
from onmt_lmm.data.splitting import split
from onmt_lmm.text.inventory import PAD


@dataclass(frozen=True)
class PaddedSource(Layout):
    tokens: Tensor | None  # (B, L, features), or None for a composed source
    lengths: Tensor  # (B,) an added sentence has one token


def fitted(batch: Batch, shapes: Sequence[BatchShape]) -> Batch:
    """The batch padded, or else with its two "halves" padded, or else as it is."""
    if "shape" in (whole := padded(batch, shapes)):
        return whole
    halves = [padded(half, shapes) for half in split(batch, 2)]
    return {**batch, "halves": halves} if all("shape" in half for half in halves) else batch


def halves_of(batch: Batch) -> list[Batch]:
    return batch.get("halves", [batch])


def padded(batch: Batch, shapes: Sequence[BatchShape]) -> Batch:
    """The batch in the first shape that holds it, or else as it is.

    Its "targets" and "text" are padded, and it gains its "shape" and a "padded_source".
    """
    own = BatchShape.of(batch, stepwise=bool(shapes[0].word_steps))
    if not (shape := next((each for each in shapes if each.holds(own)), None)):
        return batch
    source, sentences = batch["src"], shape.sentences
    tokens = _grown(source, PAD, sentences, shape.positions) if torch.is_tensor(source) else None
    return {
        **batch,
        **({"text": _text(batch["text"], shape)} if "text" in batch else {}),
        "targets": _targets(batch["targets"], shape),
        "padded_source": PaddedSource(tokens, _grown(batch["srclen"], 1, sentences)),
        "shape": shape,
    }


def _grown(tensor: Tensor, padding: float, *sizes: int) -> Tensor:
    """With these sizes in its first dimensions."""
    given = tensor.numpy()
    table = np.full((*sizes, *given.shape[len(sizes) :]), padding, given.dtype)
    table[tuple(map(slice, given.shape))] = given
    return torch.from_numpy(table)


def _placed(values: Tensor | np.ndarray, places: np.ndarray | slice, others: np.ndarray) -> Tensor:
    """A copy of `others`, with the values at their places."""
    table = others.copy()
    table[places] = np.asarray(values)
    return torch.from_numpy(table)


def _places(sizes: Sequence[int], padded_sizes: Sequence[int]) -> np.ndarray:
    """Where the items of steps of these sizes lie, once each step is padded."""
    added = np.subtract(padded_sizes[: len(sizes)], sizes)
    return np.arange(sum(sizes)) + (added.cumsum() - added).repeat(sizes)


def _cells(sizes: Sequence[int]) -> np.ndarray:
    """The places in their grid of the packed items of steps of these sizes."""
    step, rank = np.nonzero(np.arange(sizes[0]) < np.array(sizes)[:, None])
    return rank * len(sizes) + step


def _packing(
    sizes: Sequence[int], shape: tuple[int, int], cells: np.ndarray, first: np.ndarray
) -> Packing:
    """The sequences `first` keep their ranks. `source` is left empty."""
    order, rank = np.concatenate([first, _others(first, shape[0])]), cells // shape[1]
    places, *indices = map(torch.from_numpy, (cells, order, order[rank], rank, rank[:0]))
    return Packing([*sizes], Grid(shape, places), *indices)


def _others(places: np.ndarray, size: int) -> np.ndarray:
    return np.delete(np.arange(size), places)


def _text(text: SourceText, shape: BatchShape) -> SourceText:
    def grown(table: Tensor, columns: int, padding: int) -> Tensor:
        return _grown(table, padding, shape.sentences, columns)

    return text.resized(grown, shape.source_words, shape.source_symbols, shape.extra)


def _trie(trie: Trie, sizes: Sequence[int], shape: BatchShape) -> Trie:
    places, every, ends = _places(trie.sizes, sizes), np.arange(sum(sizes)), trie.ends.numpy()
    return Trie(
        sizes=[*sizes],
        symbols=_placed(trie.symbols, places, every % shape.units),
        parents=_placed(trie.parents, places, every % np.roll(sizes, 1).repeat(sizes)),
        ends=_placed(places[ends], slice(len(ends)), np.resize(every, shape.distinct)),
    )


def _words(words: Packing, shape: BatchShape) -> tuple[Packing, np.ndarray]:
    """The padded packing, and the places of the real words in it."""
    if steps := shape.word_steps:
        cells, places = _cells(steps), _places(words.sizes, steps)
    else:  # With no loop over words, the added ones may take any free cells.
        rank, step = np.divmod(words.grid.places.numpy(), len(words.sizes))
        real, places = rank * shape.longest + step, np.arange(len(rank))
        cells = np.concatenate([real, _others(real, shape.rows * shape.longest)])[: shape.words]
    return _packing(steps, (shape.rows, shape.longest), cells, words.order.numpy()), places


def _by_sentence(grid: Grid, places: np.ndarray, shape: BatchShape) -> Grid:
    """The added symbols take any free cells."""
    row, column = np.divmod(grid.places.numpy(), grid.shape[1])
    real, cells = row * shape.widest + column, np.empty(sum(shape.symbols), np.int64)
    free = _others(real, shape.rows * shape.widest)[: len(cells) - len(real)]
    cells[places], cells[_others(places, len(cells))] = real, free
    return Grid((shape.rows, shape.widest), torch.from_numpy(cells))


def _targets(targets: Targets, shape: BatchShape) -> Targets:
    words, word_places = _words(targets.words, shape)
    swaps = len(targets.positions) - len(targets.previous) - len(targets.rivals)
    first_rival, spellings = shape.words + shape.swaps, shape.symbols[0]
    spelling_places = np.concatenate(
        [word_places, shape.words + np.arange(swaps), first_rival + np.arange(len(targets.rivals))]
    )
    # Added swaps and rivals stand at added words.
    hosts = np.resize(_others(word_places, shape.words), spellings - shape.words)
    positions = np.concatenate([np.arange(shape.words), hosts])
    symbol_places = _places(targets.symbols.sizes, shape.symbols)
    no_symbols, grid = np.full(sum(shape.symbols), PAD), (spellings, len(shape.symbols))
    order, distinct = spelling_places[targets.symbols.order.numpy()], targets.distinct
    return Targets(
        distinct=WordList(
            _grown(distinct.units, PAD, shape.units),
            _trie(distinct.forward, shape.forward, shape),
            _trie(distinct.backward, shape.backward, shape),
        ),
        beginnings=_grown(targets.beginnings, PAD, shape.distinct),
        words=words,
        sources=_placed(
            targets.sources, slice(len(targets.sources)), np.arange(shape.rows) % shape.sentences
        ),
        previous=_placed(targets.previous, word_places, np.arange(shape.words) % shape.distinct),
        positions=_placed(word_places[targets.positions.numpy()], spelling_places, positions),
        patterns=_placed(targets.patterns, spelling_places, np.resize(targets.patterns, spellings)),
        counted=_placed(targets.counted, spelling_places, np.zeros(spellings, bool)),
        rivals=_grown(targets.rivals, -np.inf, shape.rivals),
        size=targets.size,
        symbols=_packing(shape.symbols, grid, _cells(shape.symbols), order),
        by_sentence=_by_sentence(targets.by_sentence, symbol_places, shape),
        inputs=_placed(targets.inputs, symbol_places, no_symbols),
        outputs=_placed(targets.outputs, symbol_places, no_symbols),
        unlisted=_placed(targets.unlisted, symbol_places, no_symbols),
    )
