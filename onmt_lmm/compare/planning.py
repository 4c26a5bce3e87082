"""From the user's settings to the `onmt_train` options of each system."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field

from onmt_lmm.compare.folder import Folder
from onmt_lmm.compare.settings import Options, System, Training
from onmt_lmm.compare.sizing import Sizes
from onmt_lmm.compare.subwords import Subwords, corpus_paths
from onmt_lmm.compare.systems import KINDS, budget_options, model_options, uses_lmvr
from onmt_lmm.compare.training_data import TRAIN
from onmt_lmm.compare.widths import match_width
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import read_parallel
from onmt_lmm.text.paradigms import Paradigms

log = logging.getLogger(__name__)

BASELINE = System("bpe", "bpe", {})  # the other systems are sized against it
_TIED = {"share_vocab": True, "share_embeddings": True, "share_decoder_embeddings": True}


@dataclass(frozen=True)
class Planner:
    folder: Folder
    training: Training
    sizes: Sizes
    characters: int  # distinct ones in the target
    _paradigms: dict[int, Paradigms] = field(default_factory=dict, init=False)

    def subwords(self, system: System) -> Subwords:
        options = {**self.training.options, **system.options}
        dropouts = options.get("src_subword_alpha", 0), options.get("tgt_subword_alpha", 0)
        tied = self._tied(system)
        target = system.merges or self.sizes.merges
        source = target if tied else self.sizes.merges
        joint = self.training.joint_vocab
        return Subwords(source, target, *dropouts, uses_lmvr(system), joint, tied)

    def _tied(self, system: System) -> bool:
        """Whether source and target are both in the joint subwords, and so share one table."""
        options = {**KINDS[system.kind].options, **self.training.options, **system.options}
        subwords = options.get("tgt_units") == options.get("src_units", "token") == "token"
        plain = options.get("src_compose", "none") == "none" and not system.source
        return self.training.joint_vocab and subwords and plain

    def options(self, system: System, dev: str) -> Options:
        """The whole config but for the seed and the device. Needs the vocabularies."""
        inputs = [
            self._model(system, self.sizes.width),
            self.sizes.merges,
            self.training.same_width,
            *(["joint"] if self.training.joint_vocab else []),
        ]
        width = self.folder.once(f"runs/{system.name}/width", inputs, lambda: self._width(system))
        return {
            "data": {"train": corpus_paths(TRAIN), "valid": corpus_paths(dev)},
            **self.subwords(system).options,
            **budget_options(self.sizes, self.training),
            **self._model(system, width),
        }

    def _model(self, system: System, width: int) -> Options:
        shared = model_options(system.kind, width, self.training)
        return {
            **shared,
            **(_TIED if self._tied(system) else {}),
            **self.training.options,
            **system.options,
        }

    def _width(self, system: System) -> int:
        """The width at which the system's kind has as many parameters as BPE.

        A variant keeps its kind's width, so that it differs in nothing but its own options.
        """
        width = self.sizes.width
        if not self.training.same_width and system.kind != "bpe":
            plain = System(system.name, system.kind, {})
            target = self._count(BASELINE, width)
            width = match_width(lambda width: self._count(plain, width), target, width)
        # Building the model also refuses a wrong option before any system trains.
        log.info(f"{system.name}: about {self._count(system, width):,} parameters")
        return width

    def _count(self, system: System, width: int) -> int:
        # This takes seconds to import, which a finished comparison is spared.
        from onmt_lmm.host.sizes import count_parameters

        options = self._model(system, width)
        subwords = self.subwords(system)
        spelled = options.get("tgt_units") != "token"
        targets = self.characters if spelled else subwords.size(self.folder, "tgt")
        try:
            return count_parameters(
                options, subwords.size(self.folder, "src"), targets, self._induce
            )
        except (AssertionError, TypeError, ValueError) as error:
            raise InputError(f"{system.name}: {error}") from error

    def _induce(self, features: int) -> Paradigms:
        if features not in self._paradigms:
            paths = [self.folder / path for path in corpus_paths(TRAIN).values()]
            size = sum(1 for _ in read_parallel(*paths))
            self._paradigms[features] = Paradigms.learn(read_parallel(*paths), size, features)
        return self._paradigms[features]
