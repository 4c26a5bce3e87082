"""Jobs, which are sequences of stock commands, and how far they have come."""

from __future__ import annotations

import heapq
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


class _StepReport(BaseModel):
    """What `onmt_train` writes to `<save_model>_progress.json`."""

    step: int = 0
    seconds: float = 0


def status_line(
    folder: Folder, jobs: Sequence[Job], programs: Mapping[Job, str | None], slots: int
) -> str:
    """`programs` has what each unfinished job is running, or None for one that is waiting."""
    reports = {
        job: folder.read(f"runs/{job.label}/model_progress.json", _StepReport) or _StepReport()
        for job in jobs
    }
    parts = []
    for job, program in programs.items():
        if program == "train" and reports[job].step:
            parts.append(f"{job.label} step {reports[job].step:,}/{job.steps:,}")
        elif program:
            parts.append(f"{job.label} {_ACTIVITIES[program]}")
    if waiting := [*programs.values()].count(None):
        parts.append(f"{waiting} waiting")

    paces = {job: r.seconds / r.step / job.step_cost for job, r in reports.items() if r.step}
    training = [job for job in programs if job.steps and programs[job] != "translate"]
    if paces and training:
        # Each job takes the slot that comes free first, at its own pace or else at the mean one.
        free_at = [0.0] * slots
        for job in training:
            step_seconds = job.step_cost * paces.get(job, mean(paces.values()))
            heapq.heapreplace(free_at, free_at[0] + (job.steps - reports[job].step) * step_seconds)
        hours, minutes = divmod(max(1, round(max(free_at) / 60)), 60)
        parts.append(f"about {f'{hours} h ' if hours else ''}{minutes} min of training left")
    return "; ".join(parts)
