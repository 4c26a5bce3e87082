"""One model's training: measuring this machine, planning for a limit, and running `onmt_train`."""

from __future__ import annotations

import logging
import math
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onmt_lmm.api import load
from onmt_lmm.compare.folder import Folder
from onmt_lmm.compare.hyperparameters import usual_dev_size
from onmt_lmm.compare.inputs import TRAIN
from onmt_lmm.compare.jobs import Job, StockCommand, duration, latest_step, step_report
from onmt_lmm.compare.scheduler import Machine, run_jobs
from onmt_lmm.compare.subwords import corpus_paths
from onmt_lmm.compare.systems import Options
from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.hosts.opennmt.checkpoint import storage
from onmt_lmm.recipe import recipes
from onmt_lmm.recipe.budget import Budget
from onmt_lmm.recipe.recipes import Recipe
from onmt_lmm.recipe.request import Request
from onmt_lmm.recipe.texts import Corpus, joined
from onmt_lmm.recipe.translating import warm_up

log = logging.getLogger(__name__)

_MAIN, _TRIAL = "training", "trial"  # their folders below `runs`
_CPU_TRIAL, _GPU_TRIAL = 6, 60  # batches. A GPU has first to capture a graph for each shape.
_VALIDATION_COST = 1.08  # the time of a run over that of its steps
_START_SECONDS = 8.0  # until they are measured
_LEAST_SHARE = 0.1  # of a budget, which a new model is trained for however late it is
_MOST_WORKERS = 4
_KINDS = {"train": "pairs", "mix": "old ones", "synthetic": "back-translated ones"}


@dataclass(frozen=True)
class Plan:
    """What stays as it is once training has begun."""

    recipe: Recipe
    options: dict[str, Any]
    dev_size: int
    start_seconds: float  # that `onmt_train` takes outside the clock of `-train_minutes`


@dataclass(frozen=True)
class Training:
    request: Request
    folder: Folder
    machine: Machine
    corpora: Mapping[str, Corpus]
    dev: Bitext
    candidates: Sequence[Recipe]

    @property
    def best(self) -> Path:
        return self.folder / f"runs/{_MAIN}/model_best.pt"

    def run(self, budget: Budget, share: float) -> Plan:
        """Trains for the steps that were asked for, or until that share of the budget is spent."""
        done = latest_step(self.folder, _MAIN)
        plan = (self._stored_plan() if done else None) or self._new_plan(budget, share)
        recipe, seconds = plan.recipe, budget.until(share)
        steps = self._last_step(recipe, seconds, plan.start_seconds, done)
        if steps <= done and self.best.exists():
            return plan
        steps = max(steps, done + 1)
        needed = plan.start_seconds + (steps - done) * recipe.step_seconds * _VALIDATION_COST
        self.request.announce(self._describe(recipe, done, steps, needed))
        if self.request.dry_run:
            budget.pretend(needed)
            return plan

        options = {**recipes.validation(recipe, steps), **plan.options, "train_steps": steps}
        given = self.request.train_options.items()  # Those that are new in this call win too.
        options |= {name: value for name, value in given if recipe.options.get(name) != value}
        ends = None
        if budget.seconds and seconds is not None:
            least, left = 1 if done else _LEAST_SHARE * budget.seconds, seconds - plan.start_seconds
            if left < least and not done:
                log.warning("Getting ready has used up the time, so this run will take longer.")
            options["train_minutes"] = round((self._elapsed(done) + max(left, least)) / 60, 3)
            options["train_steps"] = max(self._most_steps(recipe), steps)
            ends = time.monotonic() + plan.start_seconds + max(left, least)
        self.folder.write("plan.json", plan)
        budget.save()
        data = self._write("data", self.corpora, self.dev.sample(plan.dev_size))
        self._train(_MAIN, "train", {"data": data, **options}, done, ends)
        # `onmt_train` never deletes the checkpoint that it resumed from.
        latest = self.folder / _checkpoint(latest_step(self.folder, _MAIN))
        for path in set(latest.parent.glob("model_step_*.pt")) - {latest}:
            path.unlink()
        return plan

    @property
    def _needs_speed(self) -> bool:
        return self.request.dry_run or bool(self.request.limit.minutes)

    def _last_step(self, recipe: Recipe, seconds: float | None, start: float, done: int) -> int:
        """Where the run is expected to end."""
        if seconds is None:
            return self.request.limit.steps or recipe.usual_steps
        more = int((seconds - start) / recipe.step_seconds / _VALIDATION_COST)
        return max(1, min(self._most_steps(recipe), done + more))

    def _most_steps(self, recipe: Recipe) -> int:
        return self.request.limit.steps or recipe.most_steps

    def _stored_plan(self) -> Plan | None:
        """It gets the pace that the training so far has shown."""
        plan, report = self.folder.read("plan.json", Plan), step_report(self.folder, _MAIN)
        if plan and report.step_seconds:
            return replace(plan, recipe=replace(plan.recipe, step_seconds=report.step_seconds))
        return plan

    def _new_plan(self, budget: Budget, share: float) -> Plan:
        """Chooses by a guess of the speed, tries that choice for a few steps, and chooses again."""
        start, slowness = _START_SECONDS, 1.0

        def steps_of(recipe: Recipe) -> int:
            return self._last_step(recipe, budget.until(share), start, 0)

        guess = recipes.choose(self.candidates, steps_of)
        if subwords := recipes.subwords_for(guess, steps_of(guess)):
            self.corpora["train"].text.write(self.folder / TRAIN)
            run_jobs([Job("subwords", subwords.commands(self.folder))], self.folder, self.machine)
        if self._needs_speed:
            pace, start = self._trial(replace(guess, subwords=subwords), steps_of(guess))
            slowness = pace / guess.step_seconds
        measured = [
            replace(each, subwords=subwords, step_seconds=slowness * each.step_seconds)
            for each in self.candidates
        ]
        steps = steps_of(recipe := recipes.choose(measured, steps_of))
        dev_size = usual_dev_size(
            recipes.validation(recipe, steps)["valid_steps"], recipe.batch_size
        )
        return Plan(
            recipe, recipes.for_steps(recipe, steps, self.request.train_options), dev_size, start
        )

    def _trial(self, recipe: Recipe, steps: int) -> tuple[float, float]:
        """Returns the seconds of a step, and those that `onmt_train` takes outside its clock.

        It makes two passes over a few batches. The second gives the pace, and has every length of
        sentence as often as the corpora do.
        """
        log.info("Measuring this machine's speed")
        batches, corpora = _GPU_TRIAL if self.machine.gpus else _CPU_TRIAL, self.corpora.values()
        rounds = batches * recipe.batch_size / sum(each.weight for each in corpora)
        sample = joined(each.text.sample(math.ceil(rounds * each.weight)) for each in corpora)
        shutil.rmtree(self.folder / (own := f"runs/{_TRIAL}"), ignore_errors=True)
        options = {
            "data": self._write(own, {"train": Corpus(sample.shuffled())}, self.dev.sample(1)),
            **recipes.for_steps(recipe, steps, self.request.train_options),
            "train_steps": 2 * batches,
            "best_checkpoint": "ppl",
            "keep_checkpoint": 0,
        }
        began = time.monotonic()
        self._train(_TRIAL, f"{own}/train", options)
        seconds, report = time.monotonic() - began, step_report(self.folder, _TRIAL)
        if not self.machine.gpus:  # Otherwise this would come at the end, past the budget.
            warm_up(load(self.folder / f"{own}/model_best.pt"), sample.sources)
        shutil.rmtree(self.folder / own)
        return report.step_seconds or report.seconds, max(0, seconds - report.elapsed)

    def _write(self, subfolder: str, corpora: Mapping[str, Corpus], dev: Bitext) -> Options:
        """Writes the texts, and returns the `data` of a config."""
        # The files end in .src and .tgt, so only this tells a checkpoint its languages.
        data, languages = {}, dict(zip(("src_lang", "tgt_lang"), self.request.languages))
        for name, corpus in {**corpora, "valid": Corpus(dev)}.items():
            corpus.text.write(self.folder / (prefix := f"{subfolder}/{name}"))
            data[name] = {**corpus_paths(prefix), **languages, "weight": corpus.weight}
        return data

    def _train(
        self, label: str, name: str, options: Options, done: int = 0, ends: float | None = None
    ) -> None:
        config = {"save_model": f"runs/{label}/model", "keep_checkpoint": 1, "num_workers": 0}
        if self.machine.gpus:
            config |= {"gpu_ranks": [0], "num_workers": min(_MOST_WORKERS, self.machine.cores - 1)}
        if self.request.base and not done:
            base = str(self.request.base.resolve())
            config |= {"train_from": base, "reset_optim": "all", "update_vocab": True}
        resume = ["-train_from", _checkpoint(done)] if done else []
        command = StockCommand("train", name, {**config, **options}, resume)
        job = Job(label, iter([command]), options["train_steps"], ends=ends)
        run_jobs([job], self.folder, self.machine)

    def _elapsed(self, step: int) -> float:
        """What the clock of `-train_minutes` shows at a checkpoint."""
        if not step:
            return 0
        return storage.read(self.folder / _checkpoint(step))["opt"].onmt_lmm.progress.elapsed

    def _describe(self, recipe: Recipe, done: int, steps: int, seconds: float) -> str:
        pairs = " and ".join(f"{len(c.text):,} {_KINDS[name]}" for name, c in self.corpora.items())
        passes = f"{steps / recipe.pass_steps:.1f} passes"
        lines = [
            f"{' to '.join(self.request.languages)}: {recipe.description}, on {pairs}",
            f"{steps:,} steps of {recipe.batch_size} sentences, which is {passes}"
            + f"; {done:,} are done" * (done > 0)
            + "; more would only overfit" * (steps == recipe.most_steps),
        ]
        if self._needs_speed:
            device = "the GPU" if self.machine.gpus else "the CPU"
            lines += [
                f"about {duration(seconds)} on {device}, at {recipe.step_seconds:.3f} s a step"
            ]
        return "\n    ".join(lines)


def _checkpoint(step: int) -> str:
    return f"runs/{_MAIN}/model_step_{step}.pt"
