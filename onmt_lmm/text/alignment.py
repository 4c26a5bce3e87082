"""Which words of a sentence pair translate each other.

This is IBM Model 1 with a preference for the diagonal (Dyer et al. 2013). Its two directions are
trained to agree (Liang et al. 2006), so that a rare word does not collect all of its sentence.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from onmt_lmm.text.incidence import numbered

_LETTERS = 5  # by which a word is known, so that its forms share their evidence
# In each round, the nats by which the prior falls from the diagonal to a corner. If it were steep
# from the first, a verb that moves to the end would lose its partner.
_TENSIONS = (0.0, 0.6, 1.2, 1.8, 2.4, 3.0, 3.0)
_UNLINKED = 1e-3  # the weight of a word's having no partner
_SMOOTHING = 1.0  # is added to each word's count
_LINKED = 0.25  # the probability from which two words are a link
_MOST_CELLS = 1 << 20  # that are worked on at once
_FEWEST_BITS, _MOST_BITS = 18, 25  # of the table that pairs of words are hashed into and counted in


class _Side:
    """The words of one language's sentences, end to end."""

    def __init__(self, sentences: Sequence[Sequence[str]], bits: int, seed: int) -> None:
        keys = {word: word[:_LETTERS].lower() for word in dict.fromkeys(chain(*sentences))}
        numbers = numbered(keys.values())
        of_word = {word: numbers[key] for word, key in keys.items()}
        self.words = np.fromiter(map(of_word.__getitem__, chain(*sentences)), np.int32)
        self.starts = np.cumsum([0, *map(len, sentences)])
        self.codes = np.random.RandomState(seed).randint(1 << bits, size=len(numbers))

    def table(self, sentences: Sequence[int], length: int) -> np.ndarray:
        return self.words[self.starts[sentences, None] + np.arange(length)]


def _blocks(sizes: Sequence[tuple[int, int]]) -> Iterator[tuple[list[int], int, int]]:
    """Some pairs whose two lengths are the same, and those lengths."""
    alike = defaultdict(list)
    for pair, size in enumerate(sizes):
        alike[size].append(pair)
    for (rows, columns), pairs in alike.items():
        if rows and columns:
            most = max(1, _MOST_CELLS // (rows * columns))
            for start in range(0, len(pairs), most):
                yield pairs[start : start + most], rows, columns


def _diagonal(rows: int, columns: int, tension: float) -> np.ndarray:
    down, across = ((np.arange(size, dtype=np.float32) + 0.5) / size for size in (rows, columns))
    return np.exp(-tension * np.abs(down[:, None] - across))


def _shares(weights: np.ndarray, axis: int) -> np.ndarray:
    return weights / (weights.sum(axis, keepdims=True) + np.float32(_UNLINKED))


def links(
    sources: Sequence[Sequence[str]], targets: Sequence[Sequence[str]]
) -> Iterator[tuple[int, list[int], list[int]]]:
    """Each pair's number, and the places of its links in the source and in the target."""
    sizes = [(len(source), len(target)) for source, target in zip(sources, targets)]
    bits = sum(rows * columns for rows, columns in sizes).bit_length() + 1
    bits = min(_MOST_BITS, max(_FEWEST_BITS, bits))
    source, target = _Side(sources, bits, 0), _Side(targets, bits, 1)
    counts = np.ones(1 << bits, np.float32)
    totals = [np.ones(len(side.codes), np.float32) for side in (source, target)]
    blocks = [*_blocks(sizes)]
    for done, tension in enumerate(_TENSIONS, 1):
        new_counts = np.zeros_like(counts)
        new_totals = [np.full_like(total, _SMOOTHING) for total in totals]
        for pairs, rows, columns in blocks:
            ours, theirs = source.table(pairs, rows), target.table(pairs, columns)
            cells = source.codes[ours][:, :, None] ^ target.codes[theirs][:, None]
            weights = counts[cells] * _diagonal(rows, columns, tension)
            forward = _shares(weights / totals[0][ours][:, :, None], 1)
            agreed = np.sqrt(forward * _shares(weights / totals[1][theirs][:, None], 2))
            if done < len(_TENSIONS):
                np.add.at(new_counts, cells.ravel(), agreed.ravel())
                np.add.at(new_totals[0], ours.ravel(), agreed.sum(2).ravel())
                np.add.at(new_totals[1], theirs.ravel(), agreed.sum(1).ravel())
            else:
                for pair, linked in zip(pairs, agreed > _LINKED):
                    down, across = linked.nonzero()
                    yield pair, down.tolist(), across.tolist()
        counts, totals = new_counts, new_totals
