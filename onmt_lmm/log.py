"""Our lines in the toolkit's log, and the progress of a long job."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterable
from threading import RLock
from typing import Any

from tqdm import tqdm

logger = logging.getLogger("onmt")

QUIET_SECONDS = 5  # A job that ends sooner shows no progress.
_SECONDS_BETWEEN_LINES = 10


def note(message: str) -> None:
    logger.info("onmt-lmm: %s", message)


def warn(message: str) -> None:
    logger.warning("onmt-lmm: %s", message)


class _Progress(tqdm):
    monitor_interval = 0  # No thread is started, since some of our callers fork.
    _lock = RLock()  # tqdm's own is a semaphore, which a process that is killed would leave behind.


class _WholeLines:
    """Gives each state of a bar its own line, since a log file cannot be drawn over."""

    def write(self, text: str) -> None:
        if text := text.strip():
            print(text, file=sys.stderr, flush=True)


def progress(items: Iterable[Any] | None, label: str, unit: str, total: int | None = None) -> tqdm:
    """Yields the items, and shows on standard error how far a slow job has come.

    With no items, use the result in a `with` block and call its `update(n)`.
    """
    in_log = {"file": _WholeLines(), "ncols": 0, "mininterval": _SECONDS_BETWEEN_LINES}
    return _Progress(
        items,
        label,
        total,
        unit=f" {unit}",
        delay=QUIET_SECONDS,
        miniters=1,  # tqdm would else skip as many items as it once saw pass quickly.
        smoothing=0,
        position=0,
        **({"mininterval": 0.5} if sys.stderr.isatty() else in_log),
    )
