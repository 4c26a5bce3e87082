"""The host's training loop, with our counts, reports and use of validation."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import torch
from onmt.trainer import Trainer as HostTrainer
from onmt.utils import Statistics
from onmt.utils.logging import logger
from torch import Tensor

from onmt_lmm.errors import InputError
from onmt_lmm.host import ranks
from onmt_lmm.host.batches import Batch
from onmt_lmm.host.saver import BestSaver
from onmt_lmm.host.schedule import Progress, Validation
from onmt_lmm.host.validation import CHRF
from onmt_lmm.host.word_loss import WordLoss

_MOST_FAILURES = 20


class Trainer(HostTrainer):
    moving_average: list[Tensor] | None

    def __init__(
        self,
        built: HostTrainer,
        progress: Progress,
        plateau_decay: float | None,
        best: BestSaver | None,
    ) -> None:
        """Takes over a trainer that the host has built from the options."""
        self.__dict__.update(vars(built))
        self._progress, self._plateau_decay, self._best = progress, plateau_decay, best
        self._by_words, self.norm_method = built.norm_method == "tokens", "sents"
        # To the host each rank is a lone one. So all validate, and stop early, together.
        self.n_gpu, self.gpu_rank = min(1, built.n_gpu), min(0, built.gpu_rank)
        self._parameters = [p for p in self.model.parameters() if p.requires_grad]
        self._hosts_step, self.optim.step, self._failures = self.optim.step, self._step, 0

    def train(self, train_iter: Iterable, train_steps: int, **schedule: Any) -> Statistics:
        self._valid_iter, self._valid_steps = schedule["valid_iter"], schedule["valid_steps"]
        self._clock = time.monotonic()
        return super().train(train_iter, train_steps, **schedule)

    def _accum_batches(self, iterator: Iterable) -> Iterator[tuple[list[Batch], int]]:
        """Each step's batches, and the size of all ranks'. It ends when any rank's do."""
        for batches, sentences in chain(super()._accum_batches(iterator), [([], 0)]):
            counts, words = zip(*ranks.gathered((sentences, sum(b["words"] for b in batches))))
            if not all(counts):
                return
            self._progress.pairs += sum(counts)
            yield batches, sum(words if self._by_words else counts)

    def _step(self) -> None:
        """The optimiser's, over all ranks, unless the gradient is not finite."""
        ranks.sum_gradients(self._parameters)
        gradients = [p.grad for p in self._parameters if p.grad is not None]
        # In mixed precision the host's scaler makes this check, and expects some to fail.
        if (
            self.optim.amp
            or not gradients
            or torch.stack(torch._foreach_norm(gradients)).sum().isfinite()
        ):
            self._failures = 0
        else:
            self._failures += 1
            step = self.optim.training_step
            logger.warning(f"onmt-lmm: skipping step {step}, whose gradient is not finite.")
            if self._failures == _MOST_FAILURES:
                raise InputError(
                    f"{_MOST_FAILURES} steps in a row had no finite gradient. Go on from the last "
                    "checkpoint with a lower -learning_rate."
                )
            self.model.zero_grad()  # with no gradient, an optimiser leaves a weight as it is
        self._hosts_step()

    def _update_average(self, step: int) -> None:
        """The host's average, but in place, and exact for a weight that does not move."""
        weights = [parameter.detach().float() for parameter in self.model.parameters()]
        if self.moving_average is None:
            self.moving_average = [weight.clone() for weight in weights]
        torch._foreach_lerp_(self.moving_average, weights, max(self.average_decay, 9 / (step + 10)))

    def _maybe_report_training(
        self, step: int, num_steps: int, learning_rate: float, report_stats: Statistics
    ) -> Statistics:
        """Called after each step."""
        before, self._clock = self._clock, time.monotonic()
        self._progress.seconds += self._clock - before
        if step % self.report_manager.report_every == 0:
            for others in ranks.gathered(report_stats)[1:]:
                report_stats.update(others, update_n_src_words=True)
            if isinstance(self.train_loss, WordLoss):
                report_stats.computed_metrics = self.train_loss.report(step)
        report_stats = super()._maybe_report_training(step, num_steps, learning_rate, report_stats)
        # The last weights may be the best, even when the host would not validate them.
        if self._best and step == num_steps and step % self._valid_steps:
            self.validate(self._valid_iter, self.moving_average)
        return report_stats

    def validate(self, valid_iter: Iterable, moving_average: list | None = None) -> Statistics:
        step = self.optim.training_step - 1
        stats = ranks.gathered(super().validate(valid_iter, moving_average))[0]
        validation = Validation(
            step=step,
            seconds=self._progress.seconds,
            nats_per_sentence=stats.loss / stats.n_sents,
            perplexity=stats.ppl(),
            chrf=stats.computed_metrics.get(CHRF),
            learning_rate=self.optim.learning_rate(),
        )
        use = self.valid_loss.report(step) if isinstance(self.valid_loss, WordLoss) else {}
        stats.computed_metrics = {**stats.computed_metrics, **use}
        logger.info(
            f"Validation nats a sentence: {validation.nats_per_sentence:.2f};"
            + "".join(f" {name}: {round(value, 2)}" for name, value in use.items())
        )
        self._progress.add(validation, self._plateau_decay)
        if self._best and not ranks.own():
            self._best.consider(validation, moving_average)
        self._clock = time.monotonic()
        return stats
