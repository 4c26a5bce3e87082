"""The source words that a target word translates, by how often the two are in one pair."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import numpy as np

from onmt_lmm.text.incidence import numbered, presence

Sentence = tuple[list[str], list[str]]  # the source's distinct words, and the target's words

_LETTERS = 4  # by which a source word is known, so that "walk" and "walked" are one
_MOST_SENSES, _NEARLY_BEST = 8, 0.55
_WORDS_AT_ONCE = 1000


def senses(sentences: Sequence[Sentence], words: Sequence[str]) -> dict[str, list[int]]:
    """For each word, the numbers of the source words that come with it most beyond chance."""
    texts = [source for source, _ in sentences]
    starts = {w: w[:_LETTERS] if w.isalpha() else w for w in dict.fromkeys(chain(*texts))}
    numbers = numbered(starts.values())
    sources = presence(texts, {word: numbers[start] for word, start in starts.items()})
    targets = presence([target for _, target in sentences], numbered(words))
    targets, source_counts = targets.T.tocsr(), sources.getnnz(0)
    found = {}
    for start in range(0, len(words), _WORDS_AT_ONCE):
        some = targets[start : start + _WORDS_AT_ONCE]
        both = some @ sources
        rows, others = np.arange(both.shape[0]).repeat(both.getnnz(1)), both.indices
        counts, together = some.getnnz(1)[rows], both.data
        nats = together * np.log(together * len(sentences) / counts / source_counts[others])
        most, filled = np.zeros(both.shape[0]), np.flatnonzero(both.getnnz(1))
        most[filled] = np.maximum.reduceat(nats, both.indptr[filled]).clip(0)
        good = np.flatnonzero(nats > _NEARLY_BEST * most[rows])
        good = good[np.lexsort((-nats[good], rows[good]))]
        ends, best = rows[good].searchsorted(range(len(most) + 1)).tolist(), others[good].tolist()
        for word, begin, end in zip(words[start : start + len(most)], ends, ends[1:]):
            found[word] = best[begin:end][:_MOST_SENSES]
    return found
