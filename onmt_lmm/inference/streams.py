"""Taking a pipe's lines in batches, without waiting for one that has not come."""

from __future__ import annotations

import queue
import threading
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

_AHEAD = 4096  # lines
_Item = TypeVar("_Item")


def as_they_arrive(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    """Each list has all the items that have come since the last. An error comes in its turn."""
    arrived: queue.Queue[Any] = queue.Queue(_AHEAD)

    def read() -> None:
        try:
            for item in items:
                arrived.put(item)
            arrived.put(StopIteration())
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        chunk = [arrived.get()]
        chunk += [arrived.get() for _ in range(arrived.qsize())]
        end = chunk.pop() if isinstance(chunk[-1], Exception) else None
        yield chunk
        if isinstance(end, StopIteration):
            return
        if end:
            raise end
