"""Keeping Python's cycle collector out of work that it would slow down or spoil."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY = 20_000  # objects


@contextmanager
def paused() -> Iterator[None]:
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def long_lived() -> Iterator[None]:
    """What the block makes goes straight to the collector's oldest generation.

    On its way there it would be walked three times, and the last time with all of torch's modules.
    """
    gc.collect(1)  # or else the garbage of the moment would go with it
    with paused():
        try:
            yield
        finally:
            if gc.get_count()[0] > _MANY:
                gc.freeze()
                gc.unfreeze()
