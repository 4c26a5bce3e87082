"""The source words that a target word translates, by how often the two are in one pair."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy.sparse import csr_matrix

Sentence = tuple[list[str], list[str]]  # the source's distinct words, and the target's words

_LETTERS = 4  # by which a source word is known, so that "walk" and "walked" are one
_MOST_SENSES, _NEARLY_BEST = 8, 0.55
_WORDS_AT_ONCE = 1000


def senses(sentences: Sequence[Sentence], words: Sequence[str]) -> dict[str, list[int]]:
    """For each word, the numbers of the source words that come with it most beyond chance."""
    numbers: dict[str, int] = {}
    names = {
        word: numbers.setdefault(word[:_LETTERS] if word.isalpha() else word, len(numbers))
        for source, _ in sentences
        for word in source
    }
    sources = _presence((source for source, _ in sentences), names)
    targets = _presence((target for _, target in sentences), dict(zip(words, range(len(words)))))
    targets, source_counts = targets.T.tocsr(), sources.getnnz(0)
    found = {}
    for start in range(0, len(words), _WORDS_AT_ONCE):
        some = targets[start : start + _WORDS_AT_ONCE]
        both = some @ sources
        for word, count, begin, end in zip(
            words[start:], some.getnnz(1), both.indptr, both.indptr[1:]
        ):
            others = both.indices[begin:end]
            together = both.data[begin:end].astype(float)
            nats = together * np.log(together * len(sentences) / count / source_counts[others])
            (good,) = np.nonzero(nats > _NEARLY_BEST * nats.max(initial=0))
            found[word] = others[
                good[np.argsort(-nats[good], kind="stable")[:_MOST_SENSES]]
            ].tolist()
    return found


def _presence(sentences: Iterable[list[str]], columns: Mapping[str, int]) -> csr_matrix:
    """(sentences, columns) whether each sentence has a word of each column."""
    places, ends = [], [0]
    for words in sentences:
        places += sorted({columns[word] for word in words if word in columns})
        ends.append(len(places))
    shape = len(ends) - 1, max(columns.values(), default=0) + 1
    return csr_matrix((np.ones(len(places), np.int32), places, ends), shape)
