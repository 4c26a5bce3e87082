"""How kernels are compiled, kept on disk and shared among threads."""

from __future__ import annotations

import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, TypeVar

import numpy as np
import torch
from numba import njit
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.registry import cpu_target
from numba.core.serialize import dumps, loads
from numba.extending import register_jitable

from onmt_lmm.log import note

f32 = np.float32
CPU = repr(cpu_target.target_context.codegen().magic_tuple())  # its name and its features

# Sums may be reordered, but infinities keep their meaning.
_OPTIONS: Any = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}
_WORTH_A_THREAD = 20e6  # multiplications
# Numba renews a kernel when its own file changes, but not for the functions and constants that it
# takes from others. And two kinds of CPU that fill one folder at once can swap their files. So a
# checksum of all those sources and of the CPU is part of the name under which a kernel is kept.
_HOME = Path(__file__).parents[2]
_SOURCES = sorted([*_HOME.glob("search/**/*.py"), *_HOME.glob("model/characters/*.py")])
_VERSION = zlib.crc32(b"".join([CPU.encode(), *map(Path.read_bytes, _SOURCES)]))
_Result = TypeVar("_Result")

# Marks a function that only kernels call.
inner: Callable[[Callable], Any] = register_jitable(**_OPTIONS)


class _CheckedFiles(IndexDataCacheFile):
    """zlib's checksum keeps damaged machine code from being run."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, zlib.compress(dumps(data), 1))

    def load(self, key: Any) -> Any:
        packed = super().load(key)
        return packed and loads(zlib.decompress(packed))


class _Cache(FunctionCache):
    """It only saves time. So what cannot be read is compiled again, and a full disk is no error."""

    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _CheckedFiles

    def load_overload(self, *given: Any) -> Any:
        try:
            found = super().load_overload(*given)
        except Exception:  # A damaged pickle can raise anything.
            found = None
            with suppress(OSError):
                self.flush()
        if found is None and self._py_func.__name__ == "spell":
            note("compiling the search for this CPU, which takes some seconds; it is kept on disk.")
        return found

    def save_overload(self, *given: Any) -> None:
        with suppress(Exception):  # It reads the index first, which may still be damaged.
            super().save_overload(*given)


def kernel(function: Callable) -> Any:
    """Compiles a function at its first call, and keeps the code on disk if it can."""
    function.__qualname__ += f"_{_VERSION:08x}"
    compiled: Any = njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # No folder can be written to.
        compiled._cache = _Cache(function)
    return compiled


def in_threads(
    work: Callable[[slice], _Result], items: int, multiplications: int, most: int | None = None
) -> list[_Result]:
    """Works on slices of at `most` so many items, in up to as many threads as torch has."""
    threads = max(1, min(torch.get_num_threads(), items, int(multiplications / _WORTH_A_THREAD)))
    parts = max(threads, -(-items // most) if most else 1)
    slices = [slice(items * part // parts, items * (part + 1) // parts) for part in range(parts)]
    if threads == 1:
        return [*map(work, slices)]
    with ThreadPoolExecutor(threads) as pool:
        return [*pool.map(work, slices)]


def array(values: torch.Tensor | np.ndarray, kind: type = f32) -> np.ndarray:
    """A kernel is compiled anew for each type and layout, so its arguments pass through this."""
    if not isinstance(values, np.ndarray):
        values = (values.detach() if values.requires_grad else values).numpy()
    return np.ascontiguousarray(values, kind)
