"""How long a run has taken, and how fast it goes."""

from __future__ import annotations

import time
from collections import deque

from onmt_lmm.training import ranks
from onmt_lmm.training.progress import Progress

_STEPS_REMEMBERED = 2000


class Clock:
    def __init__(self, progress: Progress, minutes: float | None, began: float) -> None:
        """`began` is the `time.monotonic()` at which this process took the run up."""
        self._progress, self._minutes, self._origin = progress, minutes, began - progress.elapsed
        self._marks: deque[float] = deque(maxlen=_STEPS_REMEMBERED)

    def tick(self) -> None:
        """Notes the end of a step. Every rank has to call this together."""
        elapsed = time.monotonic() - self._origin
        # The learning rate follows this time, so all ranks take the first one's.
        self._progress.elapsed = ranks.gathered(elapsed)[0] if self._minutes else elapsed
        self._marks.append(self._progress.seconds)

    @property
    def is_up(self) -> bool:
        return not self._progress.time_left(self._minutes)

    @property
    def step_seconds(self) -> float:
        """The mean over the later half of this process's steps, or 0 after only one.

        The first steps are far slower: they start the loader, fill caches and capture graphs.
        """
        steps = len(self._marks) // 2
        return (self._marks[-1] - self._marks[-1 - steps]) / steps if steps else 0
