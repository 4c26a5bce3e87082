"""One thread for all of the models' work, in batches that mix the requests which are waiting."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Callable

Work = Callable[[list], list]  # gives a result for each item. Jobs with equal work share batches


@dataclass(eq=False)
class _Job:
    work: Work
    items: Sequence[Any]
    results: list = field(default_factory=list)
    done: Future = field(default_factory=Future)

    def next_items(self, most: int) -> Sequence[Any]:
        return self.items[len(self.results) : len(self.results) + most]


class Batcher:
    """Jobs take turns, a batch at a time, so a short one does not wait for a long one to end."""

    def __init__(self, size: int = 64) -> None:
        self._size, self._jobs, self._arrived = size, deque[_Job](), threading.Condition()
        threading.Thread(target=self._serve, daemon=True).start()

    def map(self, work: Work, items: Sequence[Any]) -> list:
        job = _Job(work, items)
        with self._arrived:
            self._jobs.append(job)
            self._arrived.notify()
        return job.done.result()

    def _serve(self) -> None:
        while True:
            with self._arrived:
                self._arrived.wait_for(lambda: self._jobs)
                jobs = [job for job in self._jobs if job.work == self._jobs[0].work][: self._size]
            self._advance(jobs)
            with self._arrived:
                for job in jobs:
                    self._jobs.remove(job)
                self._jobs += (job for job in jobs if not job.done.done())

    def _advance(self, jobs: list[_Job]) -> None:
        shares = [job.next_items(self._size // len(jobs)) for job in jobs]
        try:
            results = deque(jobs[0].work([item for share in shares for item in share]))
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].done.set_exception(error)
            else:  # One request's fault must not fail the others.
                for job in jobs:
                    self._advance([job])
            return
        for job, share in zip(jobs, shares):
            job.results += (results.popleft() for _ in share)
            if len(job.results) == len(job.items):
                job.done.set_result(job.results)
