"""Jobs, which are sequences of stock commands, and how far they have come."""

from __future__ import annotations

import heapq
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean

from pydantic import BaseModel

from onmt_lmm.compare.folder import Folder
from onmt_lmm.compare.systems import Options

_ACTIVITIES = {"build_vocab": "counting", "train": "starting", "translate": "translating"}


@dataclass(frozen=True)
class StockCommand:
    program: str  # a module of onmt.bin
    name: str  # of its config and its log, without .yaml and .log
    config: Options
    arguments: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Job:
    label: str
    commands: Iterator[StockCommand]  # advanced only after the previous one has succeeded
    steps: int = 0  # of training in all, if any training is left
    step_cost: float = 1
    ends: float | None = None  # the `time.monotonic()` at which a clock stops its training


class StepReport(BaseModel):
    """What `onmt_train` writes to `<save_model>_progress.json`."""

    step: int = 0
    seconds: float = 0
    elapsed: float = 0
    step_seconds: float = 0  # without the first steps, which are far slower; 0 until it is known


def step_report(folder: Folder, label: str) -> StepReport:
    return folder.read(f"runs/{label}/model_progress.json", StepReport) or StepReport()


def latest_step(folder: Folder, label: str) -> int:
    """That of a run's latest checkpoint, or 0."""
    checkpoints = (folder / f"runs/{label}").glob("model_step_*.pt")
    numbers = (path.stem.removeprefix("model_step_") for path in checkpoints)
    return max(map(int, filter(str.isdecimal, numbers)), default=0)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(10, round(seconds, -1)):.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def status_line(
    folder: Folder, jobs: Sequence[Job], programs: Mapping[Job, str | None], slots: int
) -> str:
    """`programs` has what each unfinished job is running, or None for one that is waiting."""
    reports, parts = {job: step_report(folder, job.label) for job in jobs}, []
    for job, program in programs.items():
        if program == "train" and reports[job].step:
            parts.append(
                f"{job.label} step {reports[job].step:,}" + f"/{job.steps:,}" * (not job.ends)
            )
        elif program:
            parts.append(f"{job.label} {_ACTIVITIES[program]}")
    if waiting := [*programs.values()].count(None):
        parts.append(f"{waiting} waiting")

    paces = {job: r.step_seconds / job.step_cost for job, r in reports.items() if r.step_seconds}
    training = [job for job in programs if job.steps and programs[job] != "translate"]
    if paces and training:
        # Each job takes the slot that comes free first, at its own pace or else at the mean one.
        free_at = [0.0] * slots
        for job in training:
            step_seconds = job.step_cost * paces.get(job, mean(paces.values()))
            left = (job.steps - reports[job].step) * step_seconds
            left = min(left, job.ends - time.monotonic()) if job.ends else left
            heapq.heapreplace(free_at, free_at[0] + left)
        parts.append(f"about {duration(max(free_at))} of training left")
    return "; ".join(parts)
