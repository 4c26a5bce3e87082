"""Elementary functions for the kernels."""

from __future__ import annotations

import numpy as np

from onmt_lmm.search.compiled.kernels import f32, inner

ZERO, ONE, TWO, IMPOSSIBLE = f32(0), f32(1), f32(2), f32(-np.inf)


@inner
def sigmoid(x: f32) -> f32:
    return ONE / (ONE + np.exp(-x))


@inner
def tanh(x: f32) -> f32:
    return TWO * sigmoid(TWO * x) - ONE


@inner
def largest(values: np.ndarray, first: int) -> f32:
    found = IMPOSSIBLE
    for i in range(first):
        found = max(found, values[i])
    return found


@inner
def log_sum_exp(logits: np.ndarray) -> f32:
    top, total = largest(logits, len(logits)), ZERO
    for i in range(len(logits)):
        total += np.exp(logits[i] - top)
    return top + np.log(total)


@inner
def layer_norm(vectors: np.ndarray, norm: np.ndarray) -> np.ndarray:
    """In place. `norm` (2, H) holds the gain and the bias."""
    size = vectors.shape[1]
    for n in range(len(vectors)):
        vector, mean, variance = vectors[n], ZERO, ZERO
        for i in range(size):
            mean += vector[i]
        mean /= f32(size)
        for i in range(size):
            variance += (vector[i] - mean) * (vector[i] - mean)
        scale = ONE / np.sqrt(variance / f32(size) + f32(1e-5))
        for i in range(size):
            vector[i] = (vector[i] - mean) * scale * norm[0, i] + norm[1, i]
    return vectors
