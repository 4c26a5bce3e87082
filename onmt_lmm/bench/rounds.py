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

from onmt_lmm.bench.timings import Timing
from onmt_lmm.bench.worker import Loop, Meter, Worker, seconds
from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.hosts.opennmt.workloads import Task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BenchSetup:
    rounds: int
    threads: int
    gpu: int  # −1 for the CPU
    fp16: bool
    language: str | None = None  # of the target, for BLEU
    cpu_time: bool = False
    stand_in: Path | None = None  # its library, to count on the stand-in and time nothing

    def __str__(self) -> str:
        precision = "float16" if self.fp16 else "float32"
        if self.stand_in:
            return f"a stand-in for a GPU, {precision}, torch {torch.__version__}"
        device = torch.cuda.get_device_name(self.gpu) if self.gpu >= 0 else "CPU"
        setup = f"{device}, threads: {self.threads}, {precision}, torch {torch.__version__}"
        return setup + ", CPU time" * self.cpu_time


@dataclass(frozen=True)
class BenchCase:
    name: str
    model: Path
    folder: Path  # where it was trained, since its options hold relative paths
    text: Bitext
    options: Mapping[str, Any] = field(default_factory=dict)
    loop: Loop | None = None  # in the place of the one that the others run


def product_rate(setup: BenchSetup) -> float:
    """Returns the device's best rate in a large matrix product, in operations a second."""
    size, device = (1024, "cpu") if setup.gpu < 0 else (8192, f"cuda:{setup.gpu}")
    matrix = torch.randn(size, size, device=device, dtype=torch.half if setup.fp16 else None)
    torch.set_num_threads(setup.threads)
    times = (seconds(lambda: matrix @ matrix, setup.gpu, setup.cpu_time) for _ in range(10))
    return 2 * size**3 / min(times)


def run_rounds(loop: Loop, cases: Sequence[BenchCase], setup: BenchSetup) -> list[Timing]:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        workers = []
        for number, case in enumerate(cases):
            case.text.write(prefix := Path(scratch, str(number)))
            files = str(case.model.resolve()), f"{prefix}.src", f"{prefix}.tgt"
            task = Task(*files, gpu=setup.gpu, fp16=setup.fp16, options=dict(case.options))
            given = case.name, case.loop or loop, task, case.folder
            worker = Worker(*given, setup.threads, setup.stand_in)
            workers.append(stack.enter_context(closing(worker)))
        for worker in workers:
            worker.receive()
        log.info(f"{loop.__name__}: counting operators, which also warms up")
        counted = [
            worker.ask(Meter.warm_up, case.name, case.text, setup.language, setup.cpu_time)
            for worker, case in zip(workers, cases)
        ]
        if setup.stand_in:
            return counted
        for number in range(setup.rounds):
            log.info(f"{loop.__name__}: round {number + 1} of {setup.rounds}")
            rate = product_rate(setup)
            for worker in reversed(workers) if number % 2 else workers:
                worker.ask(Meter.time_round, rate)
        return [worker.ask(Meter.finish) for worker in workers]
