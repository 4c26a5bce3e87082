"""Jobs share batches and take turns. Events order the threads, so nothing here is timed."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from onmt_lmm.serving.batcher import Batcher


def batches_of(jobs, size):
    """The batches, and each job's future, when all arrive in order while the batcher is busy."""
    batcher, batches, free = Batcher(size), [], threading.Event()

    def negate(items):
        batches.append(items)
        return [-item for item in items]

    with ThreadPoolExecutor(len(jobs) + 1) as pool:
        futures = []
        for job in [(lambda _: [free.wait()], [0]), *((negate, items) for items in jobs)]:
            futures.append(pool.submit(batcher.map, *job))
            while len(batcher._jobs) < len(futures):
                time.sleep(0.001)
        free.set()
    return batches, futures[1:]


def test_jobs_that_wait_together_share_a_batch():
    batches, futures = batches_of([[1], [2, 3], [], [4]], size=8)
    assert batches == [[1, 2, 3, 4]]
    assert [each.result() for each in futures] == [[-1], [-2, -3], [], [-4]]


def test_a_short_job_does_not_wait_for_a_long_one():
    batches, (long, short) = batches_of([range(10), [99]], size=4)
    assert batches == [[0, 1, 99], [2, 3, 4, 5], [6, 7, 8, 9]]
    assert long.result() == [-n for n in range(10)] and short.result() == [-99]


def test_a_fault_fails_only_its_own_job():
    _, (first, bad, last) = batches_of([[1], ["no number"], [2]], size=8)
    assert (first.result(), last.result()) == ([-1], [-2])
    with pytest.raises(TypeError):
        bad.result()
