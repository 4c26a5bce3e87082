"""How kernels are compiled and shared among threads, and functions that compile to vectors."""

from __future__ import annotations

import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable, TypeVar

import numpy as np
import torch
from numba import njit
from numba.core import event
from numba.extending import register_jitable

from onmt_lmm.log import note

f32 = np.float32
ZERO, ONE, TWO, IMPOSSIBLE = f32(0), f32(1), f32(2), f32(-np.inf)

# Sums may be reordered, but infinities keep their meaning.
_OPTIONS: Any = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}
_LN_2, _LOG2_E = f32(np.log(2)), f32(1 / np.log(2))
_EXP_SERIES = tuple(f32(np.log(2) ** n / np.prod(range(1, n + 1))) for n in range(6, -1, -1))
_LOG_SERIES = tuple(f32(2 / n) for n in (9, 7, 5, 3, 1))
_SQRT_HALF = int(f32(0.5**0.5).view(np.int32))
_WORTH_A_THREAD = 20e6  # multiplications
# Numba renews a kernel when its own file changes, but not for the files of the functions that it
# calls. So this checksum of them all is part of the name under which it is kept.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
_Result = TypeVar("_Result")

# Marks a function that only kernels call.
inner: Callable[[Callable], Any] = register_jitable(**_OPTIONS)


class _Notice(event.Listener):
    """Explains the pause before the first translation. A kernel that is on disk raises no event."""

    given = False

    def on_start(self, compiling: event.Event) -> None:
        home = compiling.data["dispatcher"].__module__ or ""  # Generated functions have none.
        if not self.given and home.startswith("onmt_lmm."):
            self.given = True
            note("compiling the search for this CPU, which can take a minute; it is kept on disk")

    def on_end(self, compiling: event.Event) -> None:
        """Numba's listeners must have this too."""


event.register("numba:compile", _Notice())


def kernel(function: Callable) -> Any:
    """Compiles a function at its first call, and keeps the code on disk if it can."""
    function.__qualname__ += f"_{_SOURCES:08x}"
    try:
        return njit(function, cache=True, nogil=True, **_OPTIONS)
    except RuntimeError:  # No folder can be written to.
        return njit(function, nogil=True, **_OPTIONS)


def in_threads(work: Callable[[slice], _Result], items: int, multiplications: int) -> list[_Result]:
    """Works on slices of some items, in up to as many threads as torch has."""
    parts = min(torch.get_num_threads(), items, int(multiplications / _WORTH_A_THREAD))
    if parts <= 1:
        return [work(slice(0, items))]
    edges = [items * part // parts for part in range(parts + 1)]
    with ThreadPoolExecutor(parts) as threads:
        return [*threads.map(work, map(slice, edges, edges[1:]))]


def by_rows(
    work: Callable[..., tuple], shared: tuple, own: tuple[np.ndarray, ...], multiplications: int
) -> list[torch.Tensor]:
    """A kernel's results. Each of them and of its `own` arguments has a row for each item."""
    items = len(own[0])
    parts = in_threads(
        lambda some: work(*shared, *(x[some] for x in own)), items, items * multiplications
    )
    return [*map(torch.from_numpy, map(np.concatenate, zip(*parts)) if parts[1:] else parts[0])]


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
def largest(values: np.ndarray) -> f32:
    found = IMPOSSIBLE
    for i in range(len(values)):
        found = max(found, values[i])
    return found


@inner
def log_sum_exp(logits: np.ndarray) -> f32:
    top, total = largest(logits), ZERO
    for i in range(len(logits)):
        total += exp(logits[i] - top)
    return top + log(total)


@inner
def squashed(vectors: np.ndarray) -> np.ndarray:
    """The tanh of each entry of a table."""
    found = np.empty_like(vectors)
    for n in range(len(vectors)):
        for i in range(vectors.shape[1]):
            found[n, i] = tanh(vectors[n, i])
    return found


@inner
def summed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of two tables, of which the second may have columns to spare."""
    found = np.empty(first.shape, f32)
    for n in range(len(first)):
        for i in range(first.shape[1]):
            found[n, i] = first[n, i] + second[n, i]
    return found


@inner
def side_by_side(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    found = np.empty((len(first), first.shape[1] + second.shape[1]), f32)
    for n in range(len(first)):
        later = found[n, first.shape[1] :]
        for i in range(first.shape[1]):
            found[n, i] = first[n, i]
        for i in range(len(later)):
            later[i] = second[n, i]
    return found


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


def gain_and_bias(norm: torch.nn.Module | None) -> np.ndarray:
    """A LayerNorm as `layer_norm` takes it. None has no rows."""
    return array(torch.zeros(0, 0) if norm is None else torch.stack([*norm.parameters()]))


def array(values: torch.Tensor | np.ndarray, kind: type = f32) -> np.ndarray:
    """A kernel is compiled anew for each type and layout, so its arguments pass through this."""
    if not isinstance(values, np.ndarray):
        values = (values.detach() if values.requires_grad else values).numpy()
    return np.ascontiguousarray(values, kind)
