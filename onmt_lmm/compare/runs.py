"""One system with one seed: its training, its translations, and what is left to do of them."""

import hashlib
import logging
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import BaseModel
from sacrebleu import corpus_bleu, corpus_chrf

from onmt_lmm.compare.experiment import LENGTH_PENALTIES, Experiment
from onmt_lmm.compare.folder import WAYS_OUT, Folder
from onmt_lmm.compare.inputs import TrainDevTest, TranslationFile
from onmt_lmm.compare.jobs import Job, StockCommand, latest_step
from onmt_lmm.compare.systems import ARCHITECTURES, Options, SystemSpec
from onmt_lmm.config import WORD_LEVEL
from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.languages import bleu_tokeniser
from onmt_lmm.report.results import RunSummary
from onmt_lmm.text.files import read_lines
from onmt_lmm.training.progress import Validation

log = logging.getLogger(__name__)

# A seed that is added to a folder of an earlier format is not to be of today's larger model.
_MODEL_OF_FORMAT_2 = {"lmm_trie_size": 32, "lmm_speller_attention": False, "lmm_dictionary": False}


class HistoryFile(BaseModel):
    """What `onmt_train` writes to `<save_model>_history.json`."""

    parameters: int
    best_step: int
    validations: list[Validation]


@dataclass(frozen=True)
class ReferenceLikelihood:
    log_prob: float
    unknown: int


@dataclass(frozen=True)
class SeededRun:
    experiment: Experiment
    folder: Folder
    data: TrainDevTest
    system: SystemSpec
    seed: int
    options: Options  # of onmt_train, but for those of the seed and the device
    gpu: bool

    @property
    def label(self) -> str:
        return f"{self.system.name}/seed{self.seed}"

    def file(self, name: str) -> str:
        """Returns the path of one of this run's files, relative to the folder."""
        return f"runs/{self.label}/{name}"

    def discard_if_changed(self) -> None:
        """Deletes a model that was trained with other options, or refuses without -overwrite."""
        directory, now = self.folder / self.file(""), self.options
        before = self.folder.read(self.file("options.json"), dict) or {}
        changes = "; ".join(
            f"{key} was {before.get(key, 'unset')} and is now {now.get(key, 'unset')}"
            for key in {**before, **now}
            if before.get(key) != now.get(key)
        )
        if changes and any(directory.glob("model_*.pt")):
            if not self.experiment.overwrite:
                raise InputError(f"{directory} has changed: {changes}. {WAYS_OUT}")
            log.info(f"Discarding {self.label}: {changes}")
            shutil.rmtree(directory)

    def job(self) -> Job:
        step, steps = latest_step(self.folder, self.label), self.options["train_steps"]
        finished = step >= steps or self.folder.recall(self.file("train"), self.options)
        if finished and (self.folder / self.file("model_history.json")).exists():
            return Job(self.label, self._translate())
        cost = ARCHITECTURES[self.system.architecture].step_cost
        return Job(self.label, self._train_and_translate(step), steps=steps, step_cost=cost)

    def history(self) -> HistoryFile:
        if history := self.folder.read(self.file("model_history.json"), HistoryFile):
            return history
        raise InputError(f"{self.label} was never validated. See {self.file('train.log')}.")

    def summary(self) -> RunSummary:
        history, penalty = self.history(), self._best_penalty()
        bleu, chrf3 = self._dev_scores(penalty)
        return RunSummary(
            seed=self.seed,
            config=self.file("train.yaml"),
            best_step=history.best_step,
            length_penalty=penalty,
            dev_bleu=bleu,
            dev_chrf3=chrf3,
            curve=history.validations,
        )

    def translations(self, test: str) -> TranslationFile:
        lines = list(read_lines(path := self.folder / self.file(f"tests/{test}.txt")))
        return TranslationFile(path, used=[True] * len(lines), lines=lines)

    def reference_scores(self, test: str) -> list[ReferenceLikelihood]:
        text, step = self.data.tests[test], self.file(f"references/{test}")

        def score() -> list[ReferenceLikelihood]:
            from onmt_lmm.api import load  # This takes seconds to import.

            device = "cuda" if self.gpu else "cpu"
            model = load(self.folder / self.file("model_best.pt"), device=device)
            scores = model.score(text.sources, text.targets)
            return [ReferenceLikelihood(each.log_prob, each.unknown) for each in scores]

        inputs = self._inputs(self._test_command(test), text)
        return self.folder.cached(step, inputs, list[ReferenceLikelihood], score)

    def _train_and_translate(self, step: int) -> Iterator[StockCommand]:
        log.info(f"{self.label}: {f'resuming at step {step:,}' if step else 'training'}")
        device: Options = {"gpu_ranks": [0]} if self.gpu else {"num_workers": 0}
        older = self.folder.format < 3 and not step and self.options.get("lmm_preset") != "paper"
        model = _MODEL_OF_FORMAT_2 if older and self.options["decoder_type"] in WORD_LEVEL else {}
        config = {
            **device,
            **model,
            **self.options,
            "seed": self.seed,
            "save_model": self.file("model"),
        }
        # The folder's files end in .src and .tgt, so only this tells a checkpoint its languages.
        languages = {"src_lang": self.experiment.src_lang, "tgt_lang": self.experiment.tgt_lang}
        config["data"] = {name: {**paths, **languages} for name, paths in config["data"].items()}
        resume = ["-train_from", self.file(f"model_step_{step}.pt")] if step else []
        self.folder.write(self.file("options.json"), self.options)
        yield StockCommand("train", self.file("train"), config, arguments=resume)
        self.folder.record(self.file("train"), self.options)
        yield from self._translate()

    def _translate(self) -> Iterator[StockCommand]:
        for penalty in self.experiment.length_penalties:
            yield from self._unless_done(self._dev_command(penalty), self.data.dev)
        for test, text in self.data.tests.items():
            yield from self._unless_done(self._test_command(test), text)

    def _unless_done(self, command: StockCommand, text: Bitext) -> Iterator[StockCommand]:
        inputs, output = self._inputs(command, text), self.folder / command.config["output"]
        if not (output.exists() and self.folder.recall(command.name, inputs)):
            self.folder.forget(command.name)
            yield command
            self.folder.record(command.name, inputs)

    def _inputs(self, command: StockCommand, text: Bitext) -> object:
        # The history stands for the model: it changes when the user trains this run again by hand.
        history = hashlib.sha256(self.history().model_dump_json().encode()).hexdigest()
        options = {key: value for key, value in command.config.items() if key != "gpu"}
        return {"history": history, "text": text.digest, "options": options}

    def _dev_command(self, penalty: str) -> StockCommand:
        return self._command(f"dev/{penalty}", self.data.dev_prefix, penalty)

    def _test_command(self, test: str) -> StockCommand:
        return self._command(f"tests/{test}", self.data.test_prefix(test), self._best_penalty())

    def _command(self, name: str, source_prefix: str, penalty: str) -> StockCommand:
        config = {
            "model": self.file("model_best.pt"),
            "src": f"{source_prefix}.src",
            "output": self.file(f"{name}.txt"),
            "beam_size": self.experiment.beam_size,
            **LENGTH_PENALTIES[penalty],
            **({"gpu": 0} if self.gpu else {}),
        }
        return StockCommand("translate", self.file(name), config)

    def _best_penalty(self) -> str:
        """Adds both scores: chrF3 alone rewards long output, and a weak model's BLEU is noise."""
        return max(self.experiment.length_penalties, key=lambda name: sum(self._dev_scores(name)))

    def _dev_scores(self, penalty: str) -> list[float]:
        """Returns BLEU and chrF3."""
        command, dev = self._dev_command(penalty), self.data.dev
        tokeniser = bleu_tokeniser(dev.targets, self.experiment.tgt_lang)

        def score() -> list[float]:
            output = list(read_lines(self.folder / command.config["output"]))
            bleu = corpus_bleu(output, [dev.targets], tokenize=tokeniser)
            return [bleu.score, corpus_chrf(output, [dev.targets], beta=3).score]

        inputs = [self._inputs(command, dev), tokeniser]
        return self.folder.cached(f"{command.name}.scores", inputs, list[float], score)
