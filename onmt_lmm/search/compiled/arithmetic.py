"""Functions that compile to vectors."""

from __future__ import annotations

import numpy as np

from onmt_lmm.search.compiled.kernels import f32, inner

ZERO, ONE, TWO, IMPOSSIBLE = f32(0), f32(1), f32(2), f32(-np.inf)
_LN_2, _LOG2_E = f32(np.log(2)), f32(1 / np.log(2))
_EXP_SERIES = tuple(f32(np.log(2) ** n / np.prod(range(1, n + 1))) for n in range(6, -1, -1))
_LOG_SERIES = tuple(f32(2 / n) for n in (9, 7, 5, 3, 1))
_SQRT_HALF = int(f32(0.5**0.5).view(np.int32))


@inner
def exp(x: f32) -> f32:
    """To float32's precision, for x from −87 to 87. The C library's would take one at a time."""
    power = min(max(x * _LOG2_E, f32(-126)), f32(126))
    whole, total = np.rint(power), ZERO
    for coefficient in _EXP_SERIES:
        total = total * (power - whole) + coefficient
    return total * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@inner
def log(x: f32) -> f32:
    """The same for a positive number, by the series of artanh."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - _SQRT_HALF) >> 23)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    ratio, total = (mantissa - ONE) / (mantissa + ONE), ZERO
    for coefficient in _LOG_SERIES:
        total = total * (ratio * ratio) + coefficient
    return total * ratio + f32(exponent) * _LN_2


@inner
def sigmoid(x: f32) -> f32:
    return ONE / (ONE + exp(-x))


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
        total += exp(logits[i] - top)
    return top + log(total)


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
