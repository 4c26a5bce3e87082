"""Splitting a batch that is too large for the device. Its parts' losses add up to its own.

A part keeps the swaps and the stemmed sentences that were drawn for its pairs, and no padding.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from onmt_lmm.data.batches import Batch, ComposedSource
from onmt_lmm.data.layout import Grid, Packing, SourceText, Targets, Trie, WordList
from onmt_lmm.text.inventory import PAD


def split(batch: Batch, parts: int, target_pad: int = PAD) -> Iterator[Batch]:
    """So many parts, or as many as it has pairs."""
    size = len(batch["srclen"])
    if parts == 1 and "shape" not in batch:
        yield batch
        return
    for rows in np.array_split(np.arange(size), min(parts, size)):
        pairs = slice(int(rows[0]), int(rows[-1]) + 1)
        lengths, target = batch["srclen"][pairs], batch["tgt"][pairs]
        part = {
            "src": _source(batch["src"], pairs, int(lengths.max())),
            "srclen": lengths,
            "tgt": target[:, : _width(target[..., 0], target_pad)],
        }
        if "text" in batch:
            part |= {"text": _text(batch["text"], pairs), "extra": batch["extra"][pairs]}
        if "targets" in batch:
            part["targets"] = _targets(batch["targets"], pairs)
        yield part


def _width(table: Tensor, padding: int) -> int:
    """Without the last columns, which hold only padding."""
    return int(np.flatnonzero((table != padding).any(0).numpy()).max(initial=0)) + 1


def _renumbered(kept: Tensor) -> Tensor:
    """Each item's place among those that are kept."""
    return kept.cumsum(0) - 1


def _source(source: Tensor | ComposedSource, pairs: slice, width: int) -> Tensor | ComposedSource:
    if isinstance(source, Tensor):
        return source[pairs, :width]
    places = source.places[pairs, :width]
    used = places[places > 0].unique()
    return ComposedSource(_words(source.words, used - 1), torch.bucketize(places, used, right=True))


def _text(text: SourceText, pairs: slice) -> SourceText:
    words, symbols = (_width(each[pairs], PAD) for each in (text.beginnings[..., 0], text.symbols))
    return text.resized(lambda table, size, _: table[pairs, :size], words, symbols, text.extra)


def _words(words: WordList, kept: Tensor) -> WordList:
    return WordList(words.units, _trie(words.forward, kept), _trie(words.backward, kept))


def _trie(trie: Trie, words: Tensor) -> Trie:
    sizes = torch.tensor(trie.sizes)
    depths = torch.repeat_interleave(sizes)
    parents = trie.parents + (sizes.cumsum(0) - sizes)[depths - 1]
    kept, nodes = torch.zeros_like(depths, dtype=torch.bool), trie.ends[words]
    while len(nodes):
        kept[nodes] = True
        nodes = parents[nodes[depths[nodes] > 0]]
    places, depths = _renumbered(kept), depths[kept]
    sizes, has_parent = depths.bincount(), depths > 0
    parents = places[parents[kept] * has_parent] - (sizes.cumsum(0) - sizes)[depths - 1]
    return Trie(sizes.tolist(), trie.symbols[kept], parents * has_parent, places[trie.ends[words]])


def _packing(packing: Packing, items: Tensor) -> tuple[Packing, Tensor]:
    """The packing of some whole sequences, given by their items, and which sequences those are.

    Sequences of one length lie in the order of their numbers, so the items keep their order.
    """
    lengths = packing.owner[items].bincount(minlength=len(packing.order))
    return Packing.of_lengths(lengths[lengths > 0].numpy()), lengths > 0


def _targets(targets: Targets, pairs: slice) -> Targets:
    chosen = (pairs.start <= targets.sources) & (targets.sources < pairs.stop)
    of_pairs = chosen[targets.words.rank][targets.positions][targets.symbols.owner]
    kept_symbols = of_pairs & (targets.outputs != PAD)
    symbols, spellings = _packing(targets.symbols, kept_symbols)
    kept_words = spellings[: len(targets.previous)]
    words, sentences = _packing(targets.words, kept_words)
    distinct, previous = targets.previous[kept_words].unique(return_inverse=True)
    positions = _renumbered(kept_words)[targets.positions[spellings]]
    return Targets(
        distinct=_words(targets.distinct, distinct),
        beginnings=targets.beginnings[distinct],
        words=words,
        sources=targets.sources[sentences[targets.words.order]] - pairs.start,
        previous=previous,
        positions=positions,
        patterns=targets.patterns[spellings],
        counted=targets.counted[spellings],
        rivals=targets.rivals[spellings[len(spellings) - len(targets.rivals) :]],
        size=int((kept_symbols & targets.counted[targets.symbols.owner]).sum()),
        symbols=symbols,
        by_sentence=Grid.of(words.rank[positions[symbols.owner]].numpy()),
        inputs=targets.inputs[kept_symbols],
        outputs=targets.outputs[kept_symbols],
        unlisted=targets.unlisted[kept_symbols],
    )
