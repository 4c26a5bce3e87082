"""The twin of `SpellerAttention`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onmt_lmm.search.compiled.arithmetic import IMPOSSIBLE, ZERO, largest, layer_norm, sigmoid
from onmt_lmm.search.compiled.kernels import f32, inner
from onmt_lmm.search.compiled.products import Matrix, product

_GELU, _GELU_CUBED = f32(2 * np.sqrt(2 / np.pi)), f32(2 * np.sqrt(2 / np.pi) * 0.044715)


class Attention(NamedTuple):
    """A speller that does not attend has no `norms`."""

    query: Matrix
    output: Matrix
    up: Matrix
    down: Matrix
    norms: np.ndarray  # (2, 2, H) the gain and the bias, before the feed-forward layer and after


class Source(NamedTuple):
    keys: np.ndarray  # (B, heads, L, D)
    values: np.ndarray
    padding: np.ndarray  # (B, 1, 1, L) −∞ from where each sentence has ended


@inner
def _summed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The second table may be padded."""
    found = np.empty_like(first)
    for row in range(len(first)):
        for i in range(first.shape[1]):
            found[row, i] = first[row, i] + second[row, i]
    return found


@inner
def attended(
    outputs: np.ndarray, layers: Attention, source: Source, owners: np.ndarray
) -> np.ndarray:
    (keys, values, padding), queries = source, product(outputs, layers.query)
    _, heads, positions, size = keys.shape
    found, weights = np.zeros((len(outputs), heads * size), f32), np.empty(positions, f32)
    for row, owner in enumerate(owners):
        length = positions
        while padding[owner, 0, 0, length - 1] == IMPOSSIBLE:
            length -= 1
        for head in range(heads):
            query, own, total = queries[row, head * size :], found[row, head * size :], ZERO
            for at in range(length):
                score = ZERO
                for i in range(size):
                    score += query[i] * keys[owner, head, at, i]
                weights[at] = score / np.sqrt(f32(size))
            top = largest(weights, length)
            for at in range(length):
                weights[at] = np.exp(weights[at] - top)
                total += weights[at]
            for at in range(length):
                weight = weights[at] / total
                for i in range(size):
                    own[i] += weight * values[owner, head, at, i]
    added = product(found, layers.output)
    vectors = _summed(outputs, added)
    wide = product(layer_norm(_summed(outputs, added), layers.norms[0]), layers.up)
    activated = np.empty((len(outputs), layers.down.inputs), f32)
    for row in range(len(outputs)):
        for i in range(activated.shape[1]):
            x = wide[row, i]
            activated[row, i] = x * sigmoid(x * (_GELU + _GELU_CUBED * x * x))
    return layer_norm(_summed(vectors, product(activated, layers.down)), layers.norms[1])
