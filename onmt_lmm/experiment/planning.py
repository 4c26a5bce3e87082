"""From the user's settings to the `onmt_train` options of each system."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field

from onmt_lmm.errors import InputError
from onmt_lmm.experiment.folder import Folder
from onmt_lmm.experiment.settings import Options, System, Training
from onmt_lmm.experiment.sizing import Sizes
from onmt_lmm.experiment.subwords import TRAIN, Subwords, corpus_paths
from onmt_lmm.experiment.systems import budget_options, model_options, uses_lmvr
from onmt_lmm.experiment.widths import match_width
from onmt_lmm.text.files import read_parallel
from onmt_lmm.text.paradigms import Paradigms

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Planner:
    folder: Folder
    training: Training
    sizes: Sizes
    characters: int  # distinct ones in the target
    _paradigms: dict[int, Paradigms] = field(default_factory=dict, init=False)

    @property
    def shared_subwords(self) -> Subwords:
        return Subwords(self.sizes.merges, self.sizes.merges)

    def subwords(self, system: System) -> Subwords:
        options = {**self.training.options, **system.options}
        dropouts = options.get("src_subword_alpha", 0), options.get("tgt_subword_alpha", 0)
        merges = self.sizes.merges, system.merges or self.sizes.merges
        return Subwords(*merges, *dropouts, uses_lmvr(system))

    def options(self, system: System, dev: str) -> Options:
        """The whole config but for the seed and the device. Needs the vocabularies."""
        inputs = [
            self._model(system, self.sizes.width),
            self.sizes.merges,
            self.training.same_width,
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
        return {**shared, **self.training.options, **system.options}

    def _width(self, system: System) -> int:
        """The width at which the system's kind has as many parameters as BPE.

        A variant keeps its kind's width, so that it differs in nothing but its own options.
        """
        width = self.sizes.width
        if not self.training.same_width and system.kind != "bpe":
            plain = System(system.name, system.kind, {})
            target = self._count(System("bpe", "bpe", {}), width)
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
