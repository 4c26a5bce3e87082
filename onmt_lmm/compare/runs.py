"""One system with one seed: its training, its translations, and what is left to do of them."""

from __future__ import annotations

import hashlib
import logging
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from onmt_lmm.compare.folder import Folder
from onmt_lmm.compare.jobs import Command, Job
from onmt_lmm.compare.progress import Steps
from onmt_lmm.compare.settings import Decoding, Options, System
from onmt_lmm.compare.systems import KINDS
from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.evaluation import suite
from onmt_lmm.evaluation.languages import bleu_tokeniser
from onmt_lmm.host.schedule import Validation
from onmt_lmm.report.results import TrainedRun
from onmt_lmm.text.files import read_lines

log = logging.getLogger(__name__)

LENGTH_PENALTIES: Mapping[str, Options] = {
    "none": {"length_penalty": "none"},
    "avg": {"length_penalty": "avg"},
    "wu": {"length_penalty": "wu", "alpha": 0.6},
}


@dataclass(frozen=True)
class HeldOut:
    """Sentences to translate, and where the folder keeps them."""

    prefix: str
    text: Bitext
    language: str  # of the target


@dataclass(frozen=True)
class Run:
    folder: Folder
    system: System
    seed: int
    options: Options  # of onmt_train, but for those of the seed and the device
    decoding: Decoding
    dev: HeldOut
    tests: Mapping[str, HeldOut]
    gpu: bool

    @property
    def name(self) -> str:
        return f"runs/{self.system.name}/seed{self.seed}"

    @property
    def label(self) -> str:
        return f"{self.system.name}/seed{self.seed}"

    def changes(self) -> list[str]:
        """How the options differ from those that the model in this run's folder has had."""
        if not any((self.folder / self.name).glob("model_*.pt")):
            return []
        before = self.folder.read(f"{self.name}/options.json") or {}
        return [
            f"{key} was {before.get(key, 'unset')} and is now {self.options.get(key, 'unset')}"
            for key in {**before, **self.options}
            if before.get(key) != self.options.get(key)
        ]

    def discard(self) -> None:
        shutil.rmtree(self.folder / self.name)

    def job(self) -> Job:
        done, total = self._last_step(), self.options["train_steps"]
        finished = done >= total or self.folder.recall(f"{self.name}/train", self.options)
        if finished and self.history():
            return Job(self.label, self._translations())
        steps = Steps(done, total, KINDS[self.system.kind].cost)
        return Job(self.label, self._training_and_translations(done), steps)

    def history(self) -> Any:
        return self.folder.read(f"{self.name}/model_history.json")

    def result(self) -> TrainedRun:
        history, penalty = self.history(), self._best_penalty()
        curve = tuple(map(Validation.restored, history["validations"]))
        bleu, chrf3 = self._dev_scores(penalty)
        config = f"{self.name}/train.yaml"
        return TrainedRun(self.seed, config, history["best_step"], penalty, bleu, chrf3, curve)

    def output(self, test: str) -> list[str]:
        return list(read_lines(self.folder / self._on_test(test).config["output"]))

    def origin(self, test: str) -> object:
        """All that the translation of a test set depends on."""
        return self._inputs(self._on_test(test), self.tests[test])

    @property
    def model(self) -> str:
        return f"{self.name}/model_best.pt"

    def _last_step(self) -> int:
        names = (path.name for path in (self.folder / self.name).glob("model_step_*.pt"))
        matches = (re.fullmatch(r"model_step_(\d+)\.pt", name) for name in names)
        return max((int(match[1]) for match in matches if match), default=0)

    def _training_and_translations(self, step: int) -> Iterator[Command]:
        log.info(f"{self.label}: {f'resuming at step {step:,}' if step else 'training'}")
        device: Options = {"gpu_ranks": [0]} if self.gpu else {"num_workers": 0}
        own = {"seed": self.seed, "save_model": f"{self.name}/model"}
        resume = ["-train_from", f"{self.name}/model_step_{step}.pt"] if step else []
        self.folder.write(f"{self.name}/options.json", self.options)
        yield Command("train", f"{self.name}/train", {**device, **self.options, **own}, resume)
        self.folder.record(f"{self.name}/train", self.options)
        yield from self._translations()

    def _translations(self) -> Iterator[Command]:
        for penalty in self.decoding.length_penalties:
            yield from self._unless_done(self._on_dev(penalty), self.dev)
        for test, held_out in self.tests.items():
            yield from self._unless_done(self._on_test(test), held_out)

    def _unless_done(self, command: Command, held_out: HeldOut) -> Iterator[Command]:
        inputs, output = self._inputs(command, held_out), self.folder / command.config["output"]
        if not (output.exists() and self.folder.recall(command.name, inputs)):
            self.folder.forget(command.name)
            yield command
            self.folder.record(command.name, inputs)

    def _inputs(self, command: Command, held_out: HeldOut) -> object:
        # The history stands for the model: it changes when the user trains this run again by hand.
        history = hashlib.sha256(repr(self.history()).encode()).hexdigest()
        options = {key: value for key, value in command.config.items() if key != "gpu"}
        return {"history": history, "text": held_out.text.digest, "options": options}

    def _on_dev(self, penalty: str) -> Command:
        return self._translation(f"dev/{penalty}", self.dev, penalty)

    def _on_test(self, test: str) -> Command:
        return self._translation(f"tests/{test}", self.tests[test], self._best_penalty())

    def _translation(self, name: str, held_out: HeldOut, penalty: str) -> Command:
        config = {
            "model": self.model,
            "src": f"{held_out.prefix}.src",
            "output": f"{self.name}/{name}.txt",
            "beam_size": self.decoding.beam_size,
            "max_length_ratio": KINDS[self.system.kind].length_ratio,
            **LENGTH_PENALTIES[penalty],
            **({"gpu": 0} if self.gpu else {}),
        }
        return Command("translate", f"{self.name}/{name}", config)

    def _best_penalty(self) -> str:
        """By both scores: chrF3 alone rewards long output, and a weak model's BLEU is noise."""
        return max(self.decoding.length_penalties, key=lambda name: sum(self._dev_scores(name)))

    def _dev_scores(self, penalty: str) -> list[float]:
        command = self._on_dev(penalty)

        def score() -> list[float]:
            output = suite.Run(list(read_lines(self.folder / command.config["output"])))
            systems = [suite.System(self.label, [output])]
            found = suite.evaluate(self.dev.text.targets, systems, language=self.dev.language)
            return [found.systems[0].scores[key].value for key in ("bleu", "chrf3")]

        inputs = [
            self._inputs(command, self.dev),
            bleu_tokeniser(self.dev.text.targets, self.dev.language),
        ]
        return self.folder.once(f"{command.name}.scores", inputs, score)
