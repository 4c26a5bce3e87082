"""One system in a process of its own, so that its peak memory is its own."""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import sys
import time
import warnings
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from typing import Any, Callable
from unittest.mock import patch

import torch
from sacrebleu import corpus_bleu

from onmt_lmm.bench import stand_in
from onmt_lmm.bench.operators import count_operators
from onmt_lmm.bench.timings import Timing
from onmt_lmm.compare.scheduler import visible_gpus
from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.languages import bleu_tokeniser
from onmt_lmm.hosts.opennmt.workloads import Task, Workload

Loop = Callable[[Task, Callable[[Workload], None]], None]
_SINGLE_SENTENCES = 20


def seconds(work: Callable[[], object], gpu: int, cpu_time: bool) -> float:
    clock = time.process_time if cpu_time else time.perf_counter
    started = clock()
    work()
    if gpu >= 0:
        torch.cuda.synchronize(gpu)
    return clock() - started


class Meter:
    """Measures a workload, one step at a time as the parent process asks."""

    def __init__(self, workload: Workload, gpu: int) -> None:
        self._workload, self._gpu = workload, gpu

    def warm_up(self, name: str, text: Bitext, language: str | None, cpu_time: bool) -> Timing:
        """Counts the operators. Training on a GPU first captures its graphs in another pass."""
        self._seconds = partial(seconds, gpu=self._gpu, cpu_time=cpu_time)
        for _ in range(2 if self._gpu >= 0 and not self._workload.one_sentence else 1):
            with count_operators("cuda" if self._gpu >= 0 else "cpu") as counts:
                done = self._workload.everything()
        if not done.batches:
            raise InputError("a round had no batch, so there is nothing to time.")
        self._text, self._timing = text, Timing(name, batches=done.batches, counts=counts)
        if done.translations:
            tokeniser = bleu_tokeniser(text.targets, language)
            bleu = corpus_bleu(done.translations, [text.targets], tokenize=tokeniser)
            self._timing.bleu, self._timing.length = bleu.score, bleu.ratio
        return self._timing

    def time_round(self, product_rate: float) -> None:
        self._workload.forget()
        taken = self._seconds(self._workload.everything)
        self._timing.words_a_second.append(len(" ".join(self._text.targets).split()) / taken)
        self._timing.shares.append(self._timing.counts.flops / taken / product_rate)

    def finish(self) -> Timing:
        import resource  # Windows lacks it.

        unit = 1 if sys.platform == "darwin" else 1024
        self._timing.peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
        if self._gpu >= 0:
            self._timing.peak_bytes = torch.cuda.max_memory_allocated(self._gpu)
        if work := self._workload.one_sentence:
            sentences = self._text.sources[:_SINGLE_SENTENCES]
            self._timing.latency = median(self._seconds(partial(work, s)) for s in sentences)
        return self._timing


def _serve(
    pipe: Connection, loop: Loop, task: Task, folder: Path, threads: int, library: Path | None
) -> None:
    if library:
        stand_in.start(library)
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

    def __init__(
        self,
        name: str,
        loop: Loop,
        task: Task,
        folder: Path,
        threads: int,
        library: Path | None = None,
    ) -> None:
        """With the stand-in's `library`, that is the task's GPU."""
        context = multiprocessing.get_context("spawn")
        self._name, (self._pipe, theirs) = name, context.Pipe()
        # OpenNMT-py takes a single rank to be on device 0, so the process sees only its own GPU.
        real = task.gpu >= 0 and not library
        visible = {"CUDA_VISIBLE_DEVICES": visible_gpus()[task.gpu] if real else ""}
        task = replace(task, gpu=min(task.gpu, 0))
        self._process = context.Process(
            target=_serve, args=(theirs, loop, task, folder, threads, library)
        )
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
