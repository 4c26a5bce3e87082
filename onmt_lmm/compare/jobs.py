"""Running the stock commands side by side, each job on a core or a GPU of its own."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from onmt_lmm.compare import tether
from onmt_lmm.compare.folder import Folder
from onmt_lmm.compare.progress import Progress, Steps
from onmt_lmm.compare.settings import Options
from onmt_lmm.errors import InputError

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_MOST_THREADS = 8


@dataclass(frozen=True)
class Command:
    program: str  # a module of onmt.bin
    name: str  # of its config and its log, without .yaml and .log
    config: Options
    arguments: Sequence[str] = ()


@dataclass(frozen=True)
class Job:
    label: str
    commands: Iterator[Command]  # advanced only when the one before has succeeded
    steps: Steps | None = None  # the training among them


@dataclass(frozen=True)
class Machine:
    cores: int
    gpus: Sequence[str]  # as CUDA_VISIBLE_DEVICES names them
    slots: int  # how many jobs run at once

    @classmethod
    def find(cls, gpus: int | None, jobs: int | None) -> Machine:
        """Uses all that this process may, unless given a number of GPUs or jobs."""
        linux = sys.platform == "linux"
        cores = len(os.sched_getaffinity(0)) if linux else os.cpu_count() or 1
        visible = [] if gpus == 0 else visible_gpus()
        if gpus and gpus > len(visible):
            raise InputError(f"-gpus is {gpus}, but torch finds {len(visible)}")
        return cls(cores, visible[:gpus], jobs or len(visible[:gpus]) or cores)

    def environment(self, slot: int, busy: int) -> dict[str, str]:
        """For the job in one slot, while `busy` of them share the cores."""
        threads = min(_MOST_THREADS, max(1, self.cores // busy))
        gpu = self.gpus[slot % len(self.gpus)] if self.gpus else ""
        return {"OMP_NUM_THREADS": str(threads), **os.environ, "CUDA_VISIBLE_DEVICES": gpu}


def visible_gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    return names.split(",")[:count] if names else [str(n) for n in range(count)]


@dataclass(frozen=True)
class _Running:
    job: Job
    command: Command
    process: subprocess.Popen[bytes]


def run_jobs(jobs: Sequence[Job], folder: Folder, machine: Machine) -> None:
    """Starts the jobs in order. One that fails is reported, and the others still finish."""
    waiting = list(jobs)
    running: dict[int, _Running] = {}
    failures: list[str] = []
    progress = Progress({job.label: job.steps for job in jobs if job.steps}, machine.slots)

    def advance(slot: int, job: Job) -> None:
        if command := next(job.commands, None):
            folder.write_config(f"{command.name}.yaml", command.config)
            progress.start(job.label, command.program, folder / f"{command.name}.log")
            busy = min(machine.slots, 1 + len(running) + len(waiting))
            process = launch(command, folder, machine.environment(slot, busy))
            running[slot] = _Running(job, command, process)

    try:
        while waiting or running:
            for slot in range(machine.slots):
                if slot in running and running[slot].process.poll() is not None:
                    ended = running.pop(slot)
                    ended.process.communicate()
                    progress.stop(ended.job.label)
                    if ended.process.returncode == 0:
                        advance(slot, ended.job)
                    else:
                        failures.append(ended.job.label)
                        log.error(_failure(ended.command, folder))
                while waiting and slot not in running:
                    advance(slot, waiting.pop(0))
            progress.report()
            time.sleep(_POLL_SECONDS if running else 0)
    finally:
        # Closing its input makes a tether stop its command. All of them save at the same time.
        for each in running.values():
            if each.process.stdin:
                each.process.stdin.close()
        for each in running.values():
            each.process.wait()
    if failures:
        raise InputError(f"{', '.join(failures)} failed. All that finished is kept for next time.")


def launch(command: Command, folder: Folder, env: dict[str, str]) -> subprocess.Popen[bytes]:
    """Starts a command that ends when this process does, and keeps the folder busy until then."""
    stock = [sys.executable, "-m", f"onmt.bin.{command.program}", "-config", f"{command.name}.yaml"]
    with open(folder / f"{command.name}.log", "ab") as output:
        return subprocess.Popen(
            [sys.executable, "-I", tether.__file__, *stock, *command.arguments],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=folder.root,
            env=env,
            pass_fds=[folder.lock],
            start_new_session=True,
        )


def _failure(command: Command, folder: Folder) -> str:
    path = folder / f"{command.name}.log"
    last_line = path.read_text("utf-8", "replace").rstrip().rpartition("\n")[2]
    return f"onmt_{command.program} failed; see {path}, which ends: {last_line}"
