"""Checkpoints that appear whole or not at all, and the best of them."""

from __future__ import annotations

import glob
import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from onmt.inputters.inputter import vocabs_to_dict
from onmt.models.model_saver import ModelSaver
from onmt.utils.logging import logger

from onmt_lmm.host import checkpoint, ranks
from onmt_lmm.host.schedule import Progress, Validation
from onmt_lmm.text.files import write_text


class Saver(ModelSaver):
    """Writes the host's checkpoint, with the run's progress in our record."""

    def __init__(self, progress: Progress, *host_arguments: Any) -> None:
        super().__init__(*host_arguments)
        self.progress = progress
        if not ranks.own():  # what a run that was killed had begun to write
            base = Path(self.base_path)
            for partial in base.parent.glob(f".{glob.escape(base.name)}_step_*.pt.partial"):
                partial.unlink()

    def path(self, step: int) -> str:
        return f"{self.base_path}_step_{step}.pt"

    def _save(self, step: int, model: torch.nn.Module) -> tuple[str | None, None]:
        if ranks.own():
            return None, None
        record = {**self.model_opt.onmt_lmm, "progress": self.progress.stored()}
        content = {
            "model": {k: v for k, v in model.state_dict().items() if "generator" not in k},
            "generator": model.generator.state_dict(),
            "vocab": vocabs_to_dict(self.vocabs),
            "opt": Namespace(**{**vars(self.model_opt), "onmt_lmm": record}),
            "optim": self.optim.state_dict(),
        }
        logger.info(f"Saving checkpoint {self.path(step)}")
        checkpoint.write(content, self.path(step))
        return self.path(step), None


class BestSaver(Saver):
    """Keeps `<save_model>_best.pt`, and every validation in `<save_model>_history.json`."""

    def __init__(self, criterion: str, progress: Progress, *host_arguments: Any) -> None:
        super().__init__(progress, *host_arguments)
        self._criterion = criterion
        self._best: Validation | None = None
        # A run that is resumed has to beat the file, which may be later than its checkpoint.
        if progress.seconds and checkpoint.is_ours(self.path(0)):
            stored = checkpoint.read(self.path(0))["opt"].onmt_lmm["progress"]
            self._best = Progress.restored(stored).validations[-1]

    def path(self, step: int) -> str:
        return f"{self.base_path}_best.pt"

    def consider(self, validation: Validation, moving_average: list | None) -> None:
        best = self._best
        if best is None or validation.merit(self._criterion) > best.merit(self._criterion):
            best = self._best = validation
            self.save(validation.step, moving_average)
        history = {
            "parameters": sum(parameter.numel() for parameter in self.model.parameters()),
            "best_step": best.step,
            "validations": [asdict(each) for each in self.progress.validations],
        }
        write_text(f"{self.base_path}_history.json", json.dumps(history, indent=1) + "\n")
