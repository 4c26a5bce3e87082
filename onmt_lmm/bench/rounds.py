"""Systems take turns, so that a machine whose speed drifts does not favour one of them."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from sacrebleu import corpus_bleu

from onmt_lmm.bench.counting import Counts
from onmt_lmm.bench.worker import Loop, Measurements, Worker, seconds
from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.evaluation.languages import bleu_tokeniser
from onmt_lmm.host.workloads import Task

log = logging.getLogger(__name__)

_SINGLE_SENTENCES = 20


@dataclass(frozen=True)
class Conditions:
    rounds: int
    threads: int
    gpu: int  # −1 for the CPU
    fp16: bool
    language: str | None = None  # of the target, for BLEU

    def __str__(self) -> str:
        device = torch.cuda.get_device_name(self.gpu) if self.gpu >= 0 else "CPU"
        precision = "float16" if self.fp16 else "float32"
        return f"{device}, threads: {self.threads}, {precision}, torch {torch.__version__}"


@dataclass(frozen=True)
class Entrant:
    name: str
    model: Path
    folder: Path  # where it was trained: its options' paths start there
    text: Bitext
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    name: str
    words_a_second: list[float]  # in each round
    shares: list[float]  # of the rate at which the device multiplied matrices in that round
    peak_bytes: int
    batches: int
    counts: Counts
    bleu: float | None
    latency: float | None


def product_rate(conditions: Conditions) -> float:
    """Operations a second in a large square product, at best."""
    size, device = (1024, "cpu") if conditions.gpu < 0 else (8192, f"cuda:{conditions.gpu}")
    matrix = torch.randn(size, size, device=device, dtype=torch.half if conditions.fp16 else None)
    torch.set_num_threads(conditions.threads)
    return 2 * size**3 / min(seconds(lambda: matrix @ matrix, conditions.gpu) for _ in range(10))


def race(loop: Loop, entrants: Sequence[Entrant], conditions: Conditions) -> list[Result]:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        workers = []
        for number, each in enumerate(entrants):
            each.text.write(prefix := Path(scratch, str(number)))
            files = str(each.model.resolve()), f"{prefix}.src", f"{prefix}.tgt"
            task = Task(*files, conditions.gpu, conditions.fp16, dict(each.options))
            worker = Worker(each.name, loop, task, each.folder, conditions.threads)
            workers.append(stack.enter_context(closing(worker)))
        for worker in workers:
            worker.ready()
        log.info(f"{loop.__name__}: counting operators, which also warms up")
        counted = [worker.ask(Measurements.counted) for worker in workers]
        times: dict[Worker, list[float]] = {worker: [] for worker in workers}
        rates = []
        for number in range(conditions.rounds):
            log.info(f"{loop.__name__}: round {number + 1} of {conditions.rounds}")
            rates.append(product_rate(conditions))
            for worker in workers[:: (-1) ** number]:
                times[worker].append(worker.ask(Measurements.timed))
        results = []
        for each, worker, ((batches, output), counts) in zip(entrants, workers, counted):
            sources, targets = each.text.sources, each.text.targets
            tokeniser = bleu_tokeniser(targets, conditions.language)
            words = sum(len(target.split()) for target in targets)
            results.append(
                Result(
                    each.name,
                    [words / time for time in times[worker]],
                    [counts.flops / time / rate for time, rate in zip(times[worker], rates)],
                    worker.ask(Measurements.peak_bytes),
                    batches,
                    counts,
                    corpus_bleu(output, [targets], tokenize=tokeniser).score if output else None,
                    worker.ask(Measurements.latency, sources[:_SINGLE_SENTENCES]),
                )
            )
        return results
