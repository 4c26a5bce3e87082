"""A run's checkpoints: those of its steps, and the best. Every rank calls, and the first writes."""

from __future__ import annotations

import contextlib
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from onmt.inputters.inputter import vocabs_to_dict
from onmt.utils.logging import logger
from torch import Tensor

from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.checkpoint import storage
from onmt_lmm.hosts.opennmt.checkpoint.record import Record, record_of
from onmt_lmm.training import ranks
from onmt_lmm.training.outputs import RunOutputs
from onmt_lmm.training.progress import Validation
from onmt_lmm.training.resumption import RankState

Average = list[Tensor]  # of each parameter


class Saver:
    def __init__(
        self, opt: Namespace, model: torch.nn.Module, vocabs: dict, optim: Any, state: RankState
    ) -> None:
        self._opt, self._model, self._vocabs, self._optim = opt, model, vocabs, optim
        self._record: Record = opt.onmt_lmm
        self._state, self._last_step, self._first_rank = state, 0, not ranks.own()
        self.outputs = RunOutputs(opt.save_model, opt.keep_checkpoint, opt.train_from)
        if self._first_rank:
            self.outputs.remove_partial_files()
        self._best = ranks.gathered(self._earlier_best() if self._first_rank else None)[0]

    def _earlier_best(self) -> Validation | None:
        """A resumed run has to beat its own best file, which may be later than its checkpoint."""
        progress = self._record.progress
        with contextlib.suppress(InputError):
            stored = record_of(storage.read(self.outputs.best)["opt"])
            if stored and progress.same_run(stored.progress):
                if stored.progress.validations[-1] in progress.validations:
                    self.outputs.adopt(self.outputs.best)
                return stored.progress.validations[-1]
        return None

    def save(self, step: int, moving_average: Average | None = None, always: bool = False) -> None:
        if step != self._last_step and (always or self._opt.keep_checkpoint):
            self._last_step = step
            self._write(self.outputs.step(step), moving_average)
            if self._first_rank:
                self.outputs.drop_oldest(self.outputs.step(step))

    def consider(self, validation: Validation, moving_average: Average | None) -> None:
        """Keeps `<save_model>_best.pt`, and every validation in `<save_model>_history.json`."""
        best, criterion = self._best, self._record.training.best_checkpoint or "ppl"
        if best is None or validation.merit(criterion) > best.merit(criterion):
            best = self._best = validation
            self._write(self.outputs.best, moving_average)
        if self._first_rank:
            parameters = sum(parameter.numel() for parameter in self._model.parameters())
            self.outputs.write_history(self._record.progress, best.step, parameters)

    def _write(self, path: Path, moving_average: Average | None) -> None:
        """The model's weights are the average. The raw ones are kept with the optimiser."""
        states, parameters = self._state.of_all_ranks(), [*self._model.parameters()]
        if not self._first_rank:
            return
        averages = dict(zip(parameters, moving_average or ()))

        def weights(module: torch.nn.Module) -> dict[str, Tensor]:
            named = module.state_dict(keep_vars=True).items()
            return {name: averages.get(value, value).detach() for name, value in named}

        resumption = {
            "ranks": states,
            "raw_weights": moving_average and [parameter.detach() for parameter in parameters],
            "scaler": self._optim._scaler and self._optim._scaler.state_dict(),
        }
        content = {
            "model": {k: v for k, v in weights(self._model).items() if "generator" not in k},
            "generator": weights(self._model.generator),
            "vocab": vocabs_to_dict(self._vocabs),
            "opt": self._opt,
            "optim": {**self._optim.state_dict(), "onmt_lmm": resumption},
        }
        if name := storage.not_finite(content):  # It must not displace a checkpoint that works.
            raise InputError(
                f"training has diverged: {name} holds NaN or an infinity, so {path} is not "
                "written. Go on from the last checkpoint with a lower -learning_rate."
            )
        logger.info(f"Saving checkpoint {path}")
        self.outputs.make_room(path)
        storage.write(content, path)

    def restore(self, stored: dict[str, Any]) -> Average | None:
        """Takes back what was kept with a checkpoint's optimiser. Returns the moving average."""
        if not (resumption := stored.get("onmt_lmm")):
            return None
        self._state.restore(resumption["ranks"])
        if self._optim._scaler and resumption["scaler"]:
            self._optim._scaler.load_state_dict(resumption["scaler"])
        if not resumption["raw_weights"] or self._opt.update_vocab:
            return None
        parameters = [*self._model.parameters()]
        average = [parameter.data.to(torch.float32, copy=True) for parameter in parameters]
        for parameter, raw in zip(parameters, resumption["raw_weights"]):
            if parameter.requires_grad:  # A frozen weight stays the one that the checkpoint shows.
                parameter.data.copy_(raw)
        return average if self._opt.average_decay else None
