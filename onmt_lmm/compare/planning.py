"""The `onmt_train` options of each system, on equal terms with the others."""

import logging
from collections.abc import Callable
from functools import cache, partial

from onmt_lmm.compare.experiment import Experiment
from onmt_lmm.compare.folder import PARADIGMS, Folder
from onmt_lmm.compare.hyperparameters import (
    LINEAR_SCHEDULE,
    NO_STOCK_DECAY,
    Hyperparameters,
    Terms,
    with_warm_up,
)
from onmt_lmm.compare.inputs import TRAIN, TrainDevTest
from onmt_lmm.compare.subwords import Subwords, corpus_paths
from onmt_lmm.compare.systems import ARCHITECTURES, Options, SystemSpec
from onmt_lmm.config import AVERAGE_DECAY
from onmt_lmm.errors import InputError
from onmt_lmm.text.beginnings import common_beginnings
from onmt_lmm.text.paradigms import Paradigms, TextSample

log = logging.getLogger(__name__)

_TIED = {"share_vocab": True, "share_embeddings": True, "share_decoder_embeddings": True}
_WIDTH_STEP = 8  # suits a bidirectional encoder and four attention heads


class Planner:
    def __init__(
        self,
        experiment: Experiment,
        folder: Folder,
        data: TrainDevTest,
        sizes: Hyperparameters,
        terms: Terms,
    ) -> None:
        self._experiment, self._folder, self._data, self._sizes = experiment, folder, data, sizes
        self._terms, train = terms, data.train
        self._characters = len(set("".join(train.targets)))
        self._sample = cache(lambda: TextSample.of(zip(train.sources, train.targets), len(train)))
        self._beginnings = cache(lambda: common_beginnings(self._sample().counts))
        self._paradigms, self._plain_count = cache(self._induce), cache(self._count_plain)

    def segmentations(self) -> list[Subwords]:
        """Those of the systems, and of the plain systems that their widths follow."""
        systems = [*self._experiment.specs]
        if not self._experiment.same_width:
            plain = [name for s in systems for name in (s.architecture, *self._marks(s))]
            systems += [SystemSpec(name, name) for name in plain]
        return [*dict.fromkeys(map(self.subwords, systems))]

    def subwords(self, system: SystemSpec) -> Subwords:
        merges, tied = system.merges or self._sizes.merges, self._tied(system)
        src_dropout, tgt_dropout = self._subword_dropout(system)
        return Subwords(
            src_merges=merges if tied else self._sizes.merges,
            tgt_merges=merges,
            src_dropout=src_dropout,
            tgt_dropout=tgt_dropout,
            lmvr=system.uses_lmvr,
            joint=self._experiment.joint_vocab,
            shared=tied,
        )

    def _subword_dropout(self, system: SystemSpec) -> tuple[float, float]:
        """Returns the source's and the target's. LMVR has one split for a word."""
        options = {**self._experiment.train_options, **system.options}
        given = [options.get(f"{side}_subword_alpha") for side in ("src", "tgt")]
        shared = self._terms.subword_dropout
        if self._tied(system) and self._terms.widen:  # The host has one tokeniser for both sides.
            if len(rates := {rate for rate in given if rate is not None}) > 1:
                raise InputError(
                    f"{system.name}: -joint_vocab needs one subword_alpha for both sides"
                )
            return (min(rates, default=shared),) * 2
        source, target = (shared if rate is None else rate for rate in given)
        return 0 if system.uses_lmvr and given[0] is None else source, target

    def options(self, system: SystemSpec) -> Options:
        """Returns the whole config but for the seed and the device. The vocabularies must exist."""
        experiment, sizes = self._experiment, self._sizes
        inputs = [self._model(system, sizes.width), sizes.merges, experiment.same_width]
        inputs += ["joint"] if experiment.joint_vocab else []
        inputs += [self._terms.subword_dropout] if self._terms.widen else []
        step = f"runs/{system.name}/width"
        width = self._folder.cached(step, inputs, int, lambda: self._choose_width(system))
        options = {
            "data": {"train": corpus_paths(TRAIN), "valid": corpus_paths(self._data.dev_prefix)},
            **self.subwords(system).options,
            **self._dropout_options(system),
            "batch_size": sizes.batch_size,
            "bucket_size": 100 * sizes.batch_size,
            "train_steps": sizes.steps,
            "dropout": [sizes.dropout],
            "optim": self._terms.optim,
            "learning_rate": sizes.learning_rate,
            **(LINEAR_SCHEDULE if experiment.schedule == "linear" else {"plateau_decay": 0.8}),
            **NO_STOCK_DECAY,
            "valid_steps": sizes.valid_steps,
            "best_checkpoint": experiment.best_checkpoint,
            "save_checkpoint_steps": sizes.valid_steps,
            "keep_checkpoint": 1,
            "report_every": min(50, sizes.valid_steps),
            **self._model(system, width),
        }
        warms_up = ARCHITECTURES[system.architecture].is_transformer
        return with_warm_up(options) if warms_up and "decay_method" not in options else options

    def _dropout_options(self, system: SystemSpec) -> Options:
        source, target = self._subword_dropout(system)
        rates = {
            "src": source,
            "tgt": target if self._own(system).get("tgt_units") == "token" else 0,
        }
        return {f"{side}_subword_alpha": rate for side, rate in rates.items() if rate}

    def _own(self, system: SystemSpec) -> Options:
        architecture = ARCHITECTURES[system.architecture]
        return {**architecture.options, **self._experiment.train_options, **system.options}

    def _tied(self, system: SystemSpec) -> bool:
        """Whether source and target are both in the joint subwords, and so share one table."""
        options = self._own(system)
        subwords = options.get("tgt_units") == options.get("src_units", "token") == "token"
        plain = options.get("src_compose", "none") == "none" and not system.source
        return self._experiment.joint_vocab and subwords and plain

    def _model(self, system: SystemSpec, width: int) -> Options:
        architecture, preset = ARCHITECTURES[system.architecture], self._experiment.lmm_preset
        options = architecture.at_width(width)
        if architecture.decoder == "lmm" and (preset == "paper" or not self._terms.widen):
            # The paper's sizes would dominate a narrow model.
            options |= {"lmm_lemma_size": min(150, width), "lmm_mlp_size": min(256, width)}
        if architecture.is_transformer:
            options["average_decay"] = AVERAGE_DECAY if preset == "default" else 0
        else:
            options["lmm_preset"] = preset
        tied = _TIED if self._tied(system) else {}
        return {**options, **tied, **self._experiment.train_options, **system.options}

    def _marks(self, system: SystemSpec) -> tuple[str, ...]:
        """The architectures that a system is sized against: BPE and the LMM, on its backbone."""
        if not self._terms.widen:
            return ("bpe",)
        on_transformer = ARCHITECTURES[system.architecture].is_transformer
        return ("transformer", "lmm-transformer") if on_transformer else ("bpe", "lmm")

    def _choose_width(self, system: SystemSpec) -> int:
        """Returns the width at which its architecture has the parameters of its largest mark.

        A variant keeps its architecture's width, so that it differs only in its own options.
        """
        width = self._sizes.width
        if not self._experiment.same_width:
            target = max(self._plain_count(name, width) for name in self._marks(system))
            count = partial(self._plain_count, system.architecture)
            width = width if count(width) == target else match_width(count, target, width)
        # Building the model also refuses a wrong option before any system trains.
        log.info(f"{system.name}: about {self._count_parameters(system, width):,} parameters")
        return width

    def _count_plain(self, architecture: str, width: int) -> int:
        return self._count_parameters(SystemSpec(architecture, architecture), width)

    def _induce(self, features: int) -> Paradigms:
        from onmt_lmm.training.induction import shared_paradigms  # This imports torch.

        return shared_paradigms(self._folder / PARADIGMS, self._sample(), features)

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
