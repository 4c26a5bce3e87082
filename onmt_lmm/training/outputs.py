"""The files of a training run. What the run did not write itself is never overwritten."""

from __future__ import annotations

import glob
import json
import os
from collections import deque
from dataclasses import asdict
from itertools import count
from pathlib import Path

from onmt_lmm.log import warn
from onmt_lmm.text.files import write_text
from onmt_lmm.training.progress import Progress


class RunOutputs:
    def __init__(self, base: str, keep: int, resumed_from: str) -> None:
        """`keep` is how many of its step checkpoints the run keeps, or negative for all."""
        self._base, self._keep, self._resumed_from = base, keep, resumed_from
        self.best, self._history = Path(f"{base}_best.pt"), Path(f"{base}_history.json")
        self._own: set[Path] = set()
        self._steps: deque[Path] = deque()
        self._aside: Path | None = None

    def remove_partial_files(self) -> None:
        """Removes what a run was writing when it was killed."""
        base = Path(self._base)
        for partial in base.parent.glob(f".{glob.escape(base.name)}_step_*.pt.partial"):
            partial.unlink()

    def step(self, number: int) -> Path:
        return Path(f"{self._base}_step_{number}.pt")

    def adopt(self, path: Path) -> None:
        """Lets a resumed run replace its own earlier file, unless it was resumed from that."""
        if not (self._resumed_from and path.samefile(self._resumed_from)):
            self._own.add(path)

    def make_room(self, path: Path) -> None:
        if path not in self._own and os.path.lexists(path):
            if self._aside is None:
                folders = (Path(f"{self._base}_replaced_{number}") for number in count(1))
                self._aside = next(folder for folder in folders if not os.path.lexists(folder))
                self._aside.mkdir()
            path.rename(self._aside / path.name)
            warn(f"{path} would be overwritten, so it was moved to {self._aside / path.name}.")
        self._own.add(path)

    def drop_oldest(self, newest: Path) -> None:
        self._steps.append(newest)
        if 0 < self._keep < len(self._steps):
            self._steps.popleft().unlink(missing_ok=True)

    def write_history(self, progress: Progress, best_step: int, parameters: int) -> None:
        if self._history not in self._own and self._is_continued(progress):
            self.adopt(self._history)
        self.make_room(self._history)
        validations = [asdict(each) for each in progress.validations]
        history = {"parameters": parameters, "best_step": best_step, "validations": validations}
        write_text(self._history, json.dumps(history, indent=1) + "\n")

    def _is_continued(self, progress: Progress) -> bool:
        """Whether the history on disk holds no validation that this run lacks."""
        try:
            stored = [
                each["seconds"] for each in json.loads(self._history.read_bytes())["validations"]
            ]
        except (OSError, ValueError, LookupError, TypeError):
            return False
        return stored == [each.seconds for each in progress.validations[: len(stored)]]

    def write_progress(self, step: int, steps: int, progress: Progress, pace: float) -> None:
        times = {"seconds": progress.seconds, "elapsed": progress.elapsed, "step_seconds": pace}
        report = {"step": step, "steps": steps, **times}
        write_text(f"{self._base}_progress.json", json.dumps(report) + "\n")
