"""How far the running jobs are, and how long the training that is left will take."""

from __future__ import annotations

import heapq
import logging
import re
import statistics
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

log = logging.getLogger(__name__)

_REPORT_SECONDS = 30
_STEP_LINE = re.compile(rb"Step +(\d+)/.*; +(\d+) sec;")
_DOING = {"build_vocab": "counting", "train": "starting", "translate": "translating"}


@dataclass(frozen=True)
class Steps:
    done: int  # before this call
    total: int
    cost: float  # of a step, relative to other jobs'

    @property
    def work_left(self) -> float:
        return (self.total - self.done) * self.cost


@dataclass(frozen=True)
class _Watched:
    program: str
    log: Path
    offset: int  # where this command's lines begin


class Progress:
    def __init__(self, steps: Mapping[str, Steps], slots: int) -> None:
        self._steps = dict(steps)  # of the jobs yet to finish training, in the order they start
        self._slots = slots
        self._watched: dict[str, _Watched] = {}
        self._paces: dict[str, float] = {}  # seconds for a step of cost 1
        self._reported = time.monotonic()

    def start(self, label: str, program: str, log: Path) -> None:
        self._watched[label] = _Watched(program, log, log.stat().st_size if log.exists() else 0)

    def stop(self, label: str) -> None:
        del self._watched[label]
        self._steps.pop(label, None)

    def report(self) -> None:
        if self._watched and time.monotonic() - self._reported >= _REPORT_SECONDS:
            self._reported = time.monotonic()
            log.info(self.status())

    def status(self) -> str:
        parts, reached = [], {}
        for label, watched in self._watched.items():
            steps = self._steps.get(label)
            if steps and (lines := _STEP_LINE.findall(watched.log.read_bytes(), watched.offset)):
                reached[label], seconds = map(int, lines[-1])
                self._paces[label] = seconds / max(1, reached[label] - steps.done) / steps.cost
                parts.append(f"{label} step {reached[label]:,}/{steps.total:,}")
            else:
                parts.append(f"{label} {_DOING[watched.program]}")
        if waiting := len(self._steps.keys() - self._watched.keys()):
            parts.append(f"{waiting} waiting")
        if self._steps and self._paces:
            hours, minutes = divmod(max(1, round(self._seconds_left(reached) / 60)), 60)
            parts.append(f"about {f'{hours} h ' if hours else ''}{minutes} min of training left")
        return "; ".join(parts)

    def _seconds_left(self, reached: Mapping[str, int]) -> float:
        """Plays the queue out: each job takes the slot that comes free first."""
        usual = statistics.mean(self._paces.values())
        free_at = [0.0] * self._slots
        for label, steps in self._steps.items():
            work = (steps.total - reached.get(label, steps.done)) * steps.cost
            heapq.heapreplace(free_at, free_at[0] + work * self._paces.get(label, usual))
        return max(free_at)
