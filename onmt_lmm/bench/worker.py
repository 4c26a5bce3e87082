"""One system in a process of its own, so that its peak memory is its own."""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import sys
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from typing import Any, Callable
from unittest.mock import patch

import torch

from onmt_lmm.bench.operators import OperatorCounts, count_operators
from onmt_lmm.compare.scheduler import visible_gpus
from onmt_lmm.errors import InputError
from onmt_lmm.host.workloads import Done, Task, Workload

Loop = Callable[[Task, Callable[[Workload], None]], None]


def seconds(work: Callable[[], object], gpu: int) -> float:
    started = time.perf_counter()
    work()
    if gpu >= 0:
        torch.cuda.synchronize(gpu)
    return time.perf_counter() - started


class Meter:
    """The measurements that a worker can make of its workload."""

    def __init__(self, workload: Workload, gpu: int) -> None:
        self._workload, self._gpu = workload, gpu

    def counted(self) -> tuple[Done, OperatorCounts]:
        with count_operators() as counts:
            return self._workload.everything(), counts

    def timed(self) -> float:
        return seconds(self._workload.everything, self._gpu)

    def latency(self, sentences: Sequence[str]) -> float | None:
        if (work := self._workload.one_sentence) is None:
            return None
        return median(seconds(partial(work, sentence), self._gpu) for sentence in sentences)

    def peak_bytes(self) -> int:
        if self._gpu >= 0:
            return torch.cuda.max_memory_allocated(self._gpu)
        import resource  # Windows lacks it.

        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _serve(pipe: Connection, loop: Loop, task: Task, folder: Path, threads: int) -> None:
    os.chdir(folder)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    torch.set_num_threads(threads)

    def answer(workload: Workload) -> None:
        meter = Meter(workload, task.gpu)
        pipe.send(None)
        while True:
            method, arguments = pipe.recv()
            pipe.send(method(meter, *arguments))

    try:
        loop(task, answer)
    except (EOFError, ConnectionError):  # The benchmark has ended.
        pass
    except (InputError, OSError, AssertionError, ValueError) as error:
        pipe.send(InputError(str(error)))


class Worker:
    """Starts at once. Its first message says that it has loaded its model."""

    def __init__(self, name: str, loop: Loop, task: Task, folder: Path, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._name, (self._pipe, theirs) = name, context.Pipe()
        # OpenNMT-py takes a single rank to be on device 0, so the process sees only its own GPU.
        visible = {"CUDA_VISIBLE_DEVICES": visible_gpus()[task.gpu] if task.gpu >= 0 else ""}
        task = replace(task, gpu=min(task.gpu, 0))
        self._process = context.Process(target=_serve, args=(theirs, loop, task, folder, threads))
        # The new process inherits this setting, so only its parent handles Ctrl-C.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            with patch.dict(os.environ, visible):
                self._process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        theirs.close()

    def ask(self, method: Callable[..., Any], *arguments: object) -> Any:
        """Calls a method of `Meter` in the worker's process."""
        self._pipe.send((method, arguments))
        return self.receive()

    def receive(self) -> Any:
        try:
            answer = self._pipe.recv()
        except EOFError:
            answer = InputError("its process ended early.")
        if isinstance(answer, InputError):
            raise InputError(f"{self._name}: {answer}")
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()
