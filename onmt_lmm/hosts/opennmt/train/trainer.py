"""The host's training loop, with our counts, reports, use of validation and way of stopping."""

from __future__ import annotations

import logging
import shlex
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from types import SimpleNamespace
from typing import Any

import torch
from onmt.trainer import Trainer as HostTrainer
from onmt.utils import Statistics
from onmt.utils.logging import logger

from onmt_lmm.data.batches import Batch
from onmt_lmm.data.transfer import out_of_memory
from onmt_lmm.errors import InputError, Interrupted, on_stop_signals
from onmt_lmm.hosts.opennmt.checkpoint.record import Record
from onmt_lmm.hosts.opennmt.model.word_loss import WordLoss
from onmt_lmm.hosts.opennmt.train.backpropagation import Backpropagation
from onmt_lmm.hosts.opennmt.train.cuda_graphs import CudaGraphs
from onmt_lmm.hosts.opennmt.train.saver import Average, Saver
from onmt_lmm.hosts.opennmt.train.validation import CHRF
from onmt_lmm.log import note, warn
from onmt_lmm.training import ranks
from onmt_lmm.training.clock import Clock
from onmt_lmm.training.progress import Validation
from onmt_lmm.training.resumption import RankState

_MOST_FAILURES = 20
_PROGRESS_SECONDS = 2.0


def _read(statistics: Statistics) -> Statistics:
    """Turns the sums that `WordLoss` left on the device into numbers."""
    statistics.loss, statistics.n_correct = float(statistics.loss), int(statistics.n_correct)
    return statistics


class Trainer(HostTrainer):
    moving_average: Average | None
    model_saver: Saver | None

    def __init__(
        self,
        built: HostTrainer,
        opt: Namespace,
        state: RankState,
        graphs: CudaGraphs | None,
        clock: Clock,
    ) -> None:
        """Takes over a trainer that the host has built from the options."""
        self.__dict__.update(vars(built))
        record: Record = opt.onmt_lmm
        self._progress, self._config, self._state = record.progress, record.training, state
        self._by_words, self.norm_method = built.norm_method == "tokens", "sents"
        # The host would count these steps from the start of each restart.
        self._average_every, self.average_every = built.average_every, 1
        # To the host each rank is a lone one. So all validate, and stop early, together.
        self.n_gpu, self.gpu_rank = min(1, built.n_gpu), min(0, built.gpu_rank)
        self._weights = [*self.model.parameters()]
        self._parameters = [p for p in self._weights if p.requires_grad]
        self._graphs, self._clock = graphs, clock
        self._backpropagate = Backpropagation(self.model, self.train_loss, self.optim, graphs)
        self._hosts_step, self.optim.step, self._failures = self.optim.step, self._step, 0
        self._signal, self._progress_written = 0, 0.0
        for start in (each + 1 for each in self.dropout_steps):
            if start < self.optim.training_step:
                super()._maybe_update_dropout(start)
        if self.earlystopper:
            self._replay_early_stopping()

    def _replay_early_stopping(self) -> None:
        stopper = self.earlystopper  # Its default scorers are shared by all runs of a process.
        stopper.early_stopping_scorers = [type(each)() for each in stopper.early_stopping_scorers]
        logging.disable(logging.INFO)
        for each in self._progress.validations:
            if each.scheduled and each.accuracy is not None:
                ppl, accuracy = partial(float, each.perplexity), partial(float, each.accuracy)
                stopper(SimpleNamespace(ppl=ppl, accuracy=accuracy), each.step)
        logging.disable(logging.NOTSET)

    def train(self, train_iter: Iterable, train_steps: int, **schedule: Any) -> Statistics:
        """On Ctrl-C or SIGTERM it ends the step, saves and raises `Interrupted`."""
        first, saver = self.optim.training_step, self.model_saver
        stopped = self._clock.is_up or (self.earlystopper and self.earlystopper.has_stopped())
        if 0 < train_steps < first or stopped:
            note(
                f"this run ended at step {first - 1}, so no step is taken. Raise -train_steps, "
                "-train_minutes or -early_stopping, or start again from its weights with "
                "-reset_optim all."
            )
            return Statistics()
        self._valid_iter, self._valid_steps = schedule["valid_iter"], schedule["valid_steps"]
        self._step_began, self._stopped_by = time.monotonic(), 0
        with on_stop_signals(lambda number: setattr(self, "_signal", number)):
            statistics = super().train(train_iter, train_steps, **schedule)
            if self._stopped_by and saver and (step := self.optim.training_step - 1) >= first:
                saver.save(step, self.moving_average, always=True)
                advice = f"Go on with -train_from {shlex.quote(str(saver.outputs.step(step)))}"
                raise Interrupted(self._stopped_by, advice)
        if self._stopped_by:
            raise Interrupted(self._stopped_by)
        return _read(statistics)

    def _accum_batches(self, iterator: Iterable) -> Iterator[tuple[list[Batch], int]]:
        """Each step's batches, and the size of all ranks'. It ends when any rank's do."""
        steps: Iterable[tuple[list[Batch], int]] = chain(
            super()._accum_batches((batch, 0) for batch in iterator), [([], 0)]
        )
        for taken, (batches, sentences) in enumerate(steps):
            own = sentences, sum(batch["words"] for batch in batches), self._signal
            counts, words, signals = zip(*ranks.gathered(own))
            self._stopped_by = max(signals)
            if self._stopped_by or not all(counts):
                if not taken:  # The host's loop cannot save before its first step.
                    self.model_saver = None
                    note(
                        "no step was taken." if any(signals) else "the single pass is over already."
                    )
                return
            self._progress.pairs += sum(counts)
            for batch in batches:
                self._state.advance(batch["position"])
            if isinstance(self.train_loss, WordLoss):
                self.train_loss.step = self.valid_loss.step = self.optim.training_step
            yield batches, sum(words if self._by_words else counts)
            if self._clock.is_up:
                return

    def _maybe_update_dropout(self, step: int) -> None:
        super()._maybe_update_dropout(step)
        if self._graphs and step > 1 and step - 1 in self.dropout_steps:
            self._graphs.clear()

    def _gradient_accumulation(
        self, batches: list[Batch], normalization: int, *totals: Statistics
    ) -> None:
        found = self._backpropagate(batches, normalization)
        for total in totals:
            total.n_src_words += sum(int(batch["srclen"].sum()) for batch in batches)
            for statistics in found:
                total.update(statistics)
        try:
            self.optim.step()
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
            raise InputError(
                "the device has too little memory for the optimiser's step. Choose a smaller "
                "model, or stop what else is using the device."
            ) from error

    def _step(self) -> None:
        """The optimiser's, over all ranks, unless the gradient is not finite."""
        ranks.sum_gradients(self._parameters)
        gradients = [p.grad for p in self._parameters if p.grad is not None]
        # In half precision the loss scaler makes this check, and needs to see each overflow.
        unchecked = self.optim._fp16 or not gradients
        if unchecked or torch.stack(torch._foreach_norm(gradients)).sum().isfinite():
            self._failures = 0
        else:
            self._failures += 1
            warn(f"skipping step {self.optim.training_step}, whose gradient is not finite.")
            if self._failures == _MOST_FAILURES:
                raise InputError(
                    f"{_MOST_FAILURES} steps in a row had no finite gradient. Go on from the last "
                    "checkpoint with a lower -learning_rate."
                )
            self.model.zero_grad()  # With no gradient, an optimiser leaves a weight as it is.
        self._hosts_step()

    @torch.no_grad()
    def _update_average(self, step: int) -> None:
        """The host's average, but in place, and exact for a weight that does not move."""
        if (step - 1) % self._average_every:
            return
        weights = [weight.float() for weight in self._weights]
        if self.moving_average is None:
            self.moving_average = [weight.clone() for weight in weights]
        torch._foreach_lerp_(self.moving_average, weights, max(self.average_decay, 9 / (step + 10)))

    def _maybe_report_training(
        self, step: int, num_steps: int, learning_rate: float, report_stats: Statistics
    ) -> Statistics:
        """The host calls this after each step."""
        before, self._step_began = self._step_began, time.monotonic()
        self._progress.seconds += self._step_began - before
        self._clock.tick()
        if step % self.report_manager.report_every == 0:
            for others in ranks.gathered(_read(report_stats))[1:]:
                report_stats.update(others, update_n_src_words=True)
            if isinstance(self.train_loss, WordLoss):
                report_stats.computed_metrics = self.train_loss.report()
        report_stats = super()._maybe_report_training(step, num_steps, learning_rate, report_stats)
        if self._config.best_checkpoint and self.model_saver:
            last = step == num_steps or self._clock.is_up
            due = self._step_began > self._progress_written + _PROGRESS_SECONDS or last
            if due and not ranks.own():
                self._progress_written, outputs = self._step_began, self.model_saver.outputs
                outputs.write_progress(step, num_steps, self._progress, self._clock.step_seconds)
            if last and step % self._valid_steps:  # The last weights may be the best.
                self.validate(self._valid_iter, self.moving_average)
        return report_stats

    def _report_step(self, *args: Any, train_stats: Statistics, **kwargs: Any) -> None:
        super()._report_step(*args, train_stats=_read(train_stats), **kwargs)

    def _validated(self, batches: Iterable[Batch], moving_average: Average | None) -> Statistics:
        """The host's validation, with the batches split until they fit in memory."""
        own = [weight.data for weight in self._weights]

        def attempt(parts: int) -> Statistics:
            pieces = (p for batch in batches for p in self._backpropagate.on_device(batch, parts))
            try:
                return HostTrainer.validate(self, ((piece, 0) for piece in pieces), moving_average)
            finally:  # After an error, the host leaves the average in the model.
                for weight, data in zip(self._weights, own):
                    weight.data = data

        return self._backpropagate.within_memory(attempt)

    def validate(self, valid_iter: Iterable, moving_average: Average | None = None) -> Statistics:
        step = self.optim.training_step - 1
        stats = ranks.gathered(_read(self._validated(valid_iter, moving_average)))[0]
        validation = Validation(
            step=step,
            seconds=self._progress.seconds,
            nats_per_sentence=stats.loss / stats.n_sents,
            perplexity=stats.ppl(),
            chrf=stats.computed_metrics.get(CHRF),
            learning_rate=self.optim.learning_rate(),
            accuracy=stats.accuracy(),
            scheduled=step % self._valid_steps == 0,
        )
        use = self.valid_loss.report() if isinstance(self.valid_loss, WordLoss) else {}
        stats.computed_metrics = {**stats.computed_metrics, **use}
        logger.info(
            f"Validation nats a sentence: {validation.nats_per_sentence:.2f};"
            + "".join(f" {name}: {round(value, 2)}" for name, value in use.items())
        )
        self._progress.add(validation, self._config.plateau_decay)
        if self._config.best_checkpoint and self.model_saver:
            self.model_saver.consider(validation, moving_average)
        self._step_began = time.monotonic()
        return stats
