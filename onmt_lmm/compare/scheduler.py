"""Runs jobs side by side, each on a core or a GPU of its own."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import yaml

from onmt_lmm.compare import tether
from onmt_lmm.compare.folder import PARADIGMS, Folder
from onmt_lmm.compare.jobs import Job, StockCommand, status_line
from onmt_lmm.errors import InputError

log = logging.getLogger(__name__)

_POLL_SECONDS, _STATUS_SECONDS = 0.1, 30
_MOST_THREADS = 8
_CONFIG_HEADER = "# Paths are relative to the folder that -out named.\n"


@dataclass(frozen=True)
class Machine:
    cores: int
    gpus: Sequence[str]  # as CUDA_VISIBLE_DEVICES names them
    slots: int  # how many jobs run at once

    @classmethod
    def find(cls, gpus: int | None, jobs: int | None) -> Machine:
        """Takes every core and GPU that this process may use, unless given a number."""
        linux = sys.platform == "linux"
        cores = len(os.sched_getaffinity(0)) if linux else os.cpu_count() or 1
        visible = [] if gpus == 0 else visible_gpus()
        if gpus and gpus > len(visible):
            raise InputError(f"-gpus is {gpus}, but torch finds {len(visible)}")
        return cls(cores, visible[:gpus], jobs or len(visible[:gpus]) or cores)

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"

    def environment(self, slot: int, busy: int) -> dict[str, str]:
        """Returns the variables for the job in a slot, while `busy` jobs share the cores."""
        threads = min(_MOST_THREADS, max(1, self.cores // busy))
        gpu = self.gpus[slot % len(self.gpus)] if self.gpus else ""
        own = {"CUDA_VISIBLE_DEVICES": gpu, "ONMT_LMM_PARADIGMS": PARADIGMS}
        return {"OMP_NUM_THREADS": str(threads), **os.environ, **own}


def visible_gpus() -> list[str]:
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    return names.split(",")[:count] if names else [str(n) for n in range(count)]


class _Running(NamedTuple):
    job: Job
    command: StockCommand
    process: subprocess.Popen[bytes]


def run_jobs(jobs: Sequence[Job], folder: Folder, machine: Machine) -> None:
    """Starts the longest jobs first. One that fails is reported, and the others still finish."""
    waiting = sorted(jobs, key=lambda job: -job.steps * job.step_cost)
    running: dict[int, _Running] = {}  # by slot
    failures, reported = [], time.monotonic()

    def advance(slot: int, job: Job) -> None:
        if command := next(job.commands, None):
            config = yaml.safe_dump(dict(command.config), sort_keys=False)
            folder.write(f"{command.name}.yaml", _CONFIG_HEADER + config)
            busy = min(machine.slots, 1 + len(running) + len(waiting))
            process = launch(command, folder, machine.environment(slot, busy))
            running[slot] = _Running(job, command, process)

    try:
        while waiting or running:
            for slot in range(machine.slots):
                if slot in running and running[slot].process.poll() is not None:
                    job, command, process = running.pop(slot)
                    process.communicate()
                    if process.returncode == 0:
                        advance(slot, job)
                    else:
                        failures.append(job.label)
                        log.error(_failure(command, folder))
                while waiting and slot not in running:
                    advance(slot, waiting.pop(0))
            if running and time.monotonic() - reported >= _STATUS_SECONDS:
                reported = time.monotonic()
                active = {each.job: each.command.program for each in running.values()}
                log.info(status_line(folder, jobs, active | dict.fromkeys(waiting), machine.slots))
            time.sleep(_POLL_SECONDS if running else 0)
    except KeyboardInterrupt as interruption:
        interruption.args = ("The same command resumes.",)
        raise
    finally:
        # A tether stops its command when its input closes. All the trainings then save at once.
        for each in running.values():
            if each.process.stdin:
                each.process.stdin.close()
        for each in running.values():
            each.process.wait()
    if failures:
        raise InputError(f"{', '.join(failures)} failed. All that finished is kept for next time.")


def launch(command: StockCommand, folder: Folder, env: dict[str, str]) -> subprocess.Popen[bytes]:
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


def _failure(command: StockCommand, folder: Folder) -> str:
    path = folder / f"{command.name}.log"
    last_line = path.read_text("utf-8", "replace").rstrip().rpartition("\n")[2]
    return f"onmt_{command.program} failed; see {path}, which ends: {last_line}"
