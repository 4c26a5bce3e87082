"""The `onmt_train` options of each system, on equal terms with the others."""

import logging
from collections.abc import Callable
from functools import cache

from onmt_lmm.compare.experiment import Experiment
from onmt_lmm.compare.folder import Folder
from onmt_lmm.compare.hyperparameters import Hyperparameters, with_warm_up
from onmt_lmm.compare.inputs import TRAIN, TrainDevTest
from onmt_lmm.compare.subwords import Subwords, corpus_paths
from onmt_lmm.compare.systems import ARCHITECTURES, Options, SystemSpec
from onmt_lmm.config import AVERAGE_DECAY
from onmt_lmm.errors import InputError
from onmt_lmm.text.beginnings import common_beginnings
from onmt_lmm.text.paradigms import Paradigms, TextSample

log = logging.getLogger(__name__)

BASELINE = SystemSpec("bpe", "bpe")  # The other systems are sized against it.
_TIED = {"share_vocab": True, "share_embeddings": True, "share_decoder_embeddings": True}
_WIDTH_STEP = 8  # suits a bidirectional encoder and four attention heads


class Planner:
    def __init__(
        self, experiment: Experiment, folder: Folder, data: TrainDevTest, sizes: Hyperparameters
    ) -> None:
        self._experiment, self._folder, self._data, self._sizes = experiment, folder, data, sizes
        train = data.train
        self._characters = len(set("".join(train.targets)))
        sample = cache(lambda: TextSample.of(zip(train.sources, train.targets), len(train)))
        self._paradigms = cache(lambda features: Paradigms.learn(sample(), features))
        self._beginnings = cache(lambda: common_beginnings(sample().counts))

    def subwords(self, system: SystemSpec) -> Subwords:
        options, tied = {**self._experiment.train_options, **system.options}, self._tied(system)
        merges = system.merges or self._sizes.merges
        return Subwords(
            src_merges=merges if tied else self._sizes.merges,
            tgt_merges=merges,
            src_dropout=options.get("src_subword_alpha", 0),
            tgt_dropout=options.get("tgt_subword_alpha", 0),
            lmvr=system.uses_lmvr,
            joint=self._experiment.joint_vocab,
            shared=tied,
        )

    def options(self, system: SystemSpec) -> Options:
        """Returns the whole config but for the seed and the device. The vocabularies must exist."""
        experiment, sizes = self._experiment, self._sizes
        inputs = [self._model(system, sizes.width), sizes.merges, experiment.same_width]
        inputs += ["joint"] if experiment.joint_vocab else []
        step = f"runs/{system.name}/width"
        width = self._folder.cached(step, inputs, int, lambda: self._choose_width(system))
        linear = {"adam_beta2": 0.98, "linear_decay": 0.5}
        options = {
            "data": {"train": corpus_paths(TRAIN), "valid": corpus_paths(self._data.dev_prefix)},
            **self.subwords(system).options,
            "batch_size": sizes.batch_size,
            "bucket_size": 100 * sizes.batch_size,
            "train_steps": sizes.steps,
            "dropout": [sizes.dropout],
            "optim": "adam",
            "learning_rate": sizes.learning_rate,
            **(linear if experiment.schedule == "linear" else {"plateau_decay": 0.8}),
            "start_decay_steps": 10**9,  # OpenNMT-py's own decay never starts.
            "valid_steps": sizes.valid_steps,
            "best_checkpoint": experiment.best_checkpoint,
            "save_checkpoint_steps": sizes.valid_steps,
            "keep_checkpoint": 1,
            "report_every": min(50, sizes.valid_steps),
            **self._model(system, width),
        }
        warms_up = ARCHITECTURES[system.architecture].is_transformer
        return with_warm_up(options) if warms_up and "decay_method" not in options else options

    def _tied(self, system: SystemSpec) -> bool:
        """Whether source and target are both in the joint subwords, and so share one table."""
        architecture = ARCHITECTURES[system.architecture]
        options = {**architecture.options, **self._experiment.train_options, **system.options}
        subwords = options.get("tgt_units") == options.get("src_units", "token") == "token"
        plain = options.get("src_compose", "none") == "none" and not system.source
        return self._experiment.joint_vocab and subwords and plain

    def _model(self, system: SystemSpec, width: int) -> Options:
        architecture, preset = ARCHITECTURES[system.architecture], self._experiment.lmm_preset
        options = {**architecture.options, "hidden_size": width, "word_vec_size": width}
        if architecture.is_transformer:
            options["transformer_ff"] = 4 * width
            options["average_decay"] = AVERAGE_DECAY if preset == "default" else 0
        else:
            options["lmm_preset"] = preset
        if architecture.decoder == "lmm":  # The paper's sizes would dominate a narrow model.
            options |= {"lmm_lemma_size": min(150, width), "lmm_mlp_size": min(256, width)}
        tied = _TIED if self._tied(system) else {}
        return {**options, **tied, **self._experiment.train_options, **system.options}

    def _choose_width(self, system: SystemSpec) -> int:
        """Returns the width at which the system's architecture has as many parameters as BPE.

        A variant keeps its architecture's width, so that it differs only in its own options.
        """
        width = self._sizes.width
        if not self._experiment.same_width and system.architecture != "bpe":
            plain = SystemSpec(system.name, system.architecture)
            target = self._count_parameters(BASELINE, width)
            width = match_width(lambda each: self._count_parameters(plain, each), target, width)
        # Building the model also refuses a wrong option before any system trains.
        log.info(f"{system.name}: about {self._count_parameters(system, width):,} parameters")
        return width

    def _count_parameters(self, system: SystemSpec, width: int) -> int:
        from onmt_lmm.hosts.opennmt.model.sizes import (
            count_parameters,
        )  # This takes seconds to import.

        options, subwords = self._model(system, width), self.subwords(system)
        sources, targets = (subwords.vocabulary_size(self._folder, side) for side in ("src", "tgt"))
        targets = targets if options.get("tgt_units") == "token" else self._characters
        try:
            return count_parameters(options, sources, targets, self._paradigms, self._beginnings)
        except (AssertionError, TypeError, ValueError) as error:
            raise InputError(f"{system.name}: {error}") from error


def match_width(count: Callable[[int], int], target: int, start: int) -> int:
    """Returns the width whose `count` of parameters comes nearest to `target`.

    A count grows with something between the width and its square. Each guess assumes the square,
    so it falls short and never builds a far larger model than is needed.
    """
    counts: dict[int, int] = {}
    width = _WIDTH_STEP * max(1, round(start / _WIDTH_STEP))
    while width not in counts:
        found = counts[width] = count(width)
        if len(set(counts.values())) < len(counts):  # The width has no effect.
            break
        steps = max(1, int(abs((target / found) ** 0.5 - 1) * width / _WIDTH_STEP))
        width = max(_WIDTH_STEP, width + _WIDTH_STEP * (steps if found < target else -steps))
    return min(counts, key=lambda width: abs(counts[width] - target))
