"""Attention for N prefixes.

`rows` (N,) are their sentences and `lengths` (N,) those sentences' lengths. The padding after them
is not read, and is 0 in each result.
"""

from __future__ import annotations

import numpy as np

from onmt_lmm.search.compiled.arithmetic import ZERO, exp, f32, inner, largest


@inner
def dots(
    queries: np.ndarray, keys: np.ndarray, rows: np.ndarray, lengths: np.ndarray, scale: float
) -> np.ndarray:
    """(N, heads, L), from queries (N, heads, D or more) and keys (B, heads or 1, L, D)."""
    count, heads, size = len(queries), queries.shape[1], keys.shape[3]
    scores = np.zeros((count, heads, keys.shape[2]), f32)
    for n in range(count):
        for head in range(heads):
            row, own = rows[n], min(head, keys.shape[1] - 1)
            for place in range(lengths[n]):
                total = ZERO
                for i in range(size):
                    total += queries[n, head, i] * keys[row, own, place, i]
                scores[n, head, place] = total * scale
    return scores


@inner
def softmax(scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Of scores (N, heads, L)."""
    weights = np.zeros(scores.shape, f32)
    for n in range(len(scores)):
        for head in range(scores.shape[1]):
            top, total = largest(scores[n, head, : lengths[n]]), ZERO
            for place in range(lengths[n]):
                weight = exp(max(scores[n, head, place] - top, f32(-50)))  # Denormals are slow.
                weights[n, head, place] = weight
                total += weight
            for place in range(lengths[n]):
                weights[n, head, place] /= total
    return weights


@inner
def mixed(
    weights: np.ndarray, values: np.ndarray, rows: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """(N, heads, D), from weights (N, heads, L) and values (B, heads, L, D)."""
    count, heads, _ = weights.shape
    found = np.zeros((count, heads, values.shape[3]), f32)
    for n in range(count):
        for head in range(heads):
            own, table = found[n, head], values[rows[n], head]
            for place in range(lengths[n]):
                weight, value = weights[n, head, place], table[place]
                for i in range(len(own)):
                    own[i] += weight * value[i]
    return found
