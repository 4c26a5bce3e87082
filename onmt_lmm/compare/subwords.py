"""BPE and LMVR models, and the vocabularies that the stock `onmt_build_vocab` counts with them."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import pyonmttok

from onmt_lmm.compare.folder import Folder
from onmt_lmm.compare.jobs import Command
from onmt_lmm.compare.settings import Options
from onmt_lmm.compare.training_data import TRAIN
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import read_lines, replacing
from onmt_lmm.text.lmvr import learning

log = logging.getLogger(__name__)

_MODE = "aggressive"
_DROPOUT_PASSES = 5  # BPE-dropout gives other pieces each time, and the vocabulary needs them all


def corpus_paths(prefix: str) -> Options:
    return {"path_src": f"{prefix}.src", "path_tgt": f"{prefix}.tgt"}


@dataclass(frozen=True)
class Subwords:
    """One segmentation of the training data."""

    source_merges: int
    target_merges: int
    source_dropout: float = 0
    target_dropout: float = 0
    lmvr: bool = False  # for the source, with as many units as it would have merges
    joint: bool = False  # the merges are learnt from both languages together
    shared: bool = False  # both languages have one vocabulary

    @property
    def name(self) -> str:
        dropout = f"-dropout-{self.source_dropout}-{self.target_dropout}" if self._drops else ""
        source = f"{'lmvr' * self.lmvr}{self.source_merges}"
        kind = "shared-" if self.shared else "joint-" if self.joint else ""
        return f"subwords/vocab-{kind}{source}-{self.target_merges}{dropout}"

    @property
    def options(self) -> Options:
        options: dict[str, object] = {"transforms": ["onmt_tokenize"]}
        for side, merges in self._merges.items():
            options |= {
                f"{side}_vocab": self._vocabulary(side),
                f"{side}_subword_type": "bpe",
                f"{side}_subword_model": _model(self._learnt_from(side), merges),
                f"{side}_onmttok_kwargs": str({"mode": _MODE, "joiner_annotate": True}),
            }
        if self.shared:
            options["share_vocab"] = True
        if self.lmvr:
            options |= {
                "transforms": ["onmt_tokenize", "lmvr"],
                "src_subword_type": "none",
                "src_subword_model": self._lmvr_model,
                "src_onmttok_kwargs": str({"mode": "none"}),
            }
        return options

    def commands(self, folder: Folder) -> Iterator[Command]:
        """Learns the models, and gives what is left to run for the vocabularies."""
        if folder.recall(self.name, self.options):
            return
        for side, merges in self._merges.items():
            _learn(folder, self._learnt_from(side), merges)
        if self.lmvr and not (folder / self._lmvr_model).exists():
            log.info(f"Learning LMVR for {self.source_merges:,} units")
            learnt = learning.learn(read_lines(folder / f"{TRAIN}.src"), self.source_merges)
            learnt.segmenter.save(folder / self._lmvr_model)
        passes = _DROPOUT_PASSES if self._drops else 1
        config = {
            "data": {f"pass_{n + 1}": corpus_paths(TRAIN) for n in range(passes)},
            **self.options,
            "src_subword_alpha": self.source_dropout,
            "tgt_subword_alpha": self.target_dropout,
            "save_data": self.name,
            "n_sample": -1,
            "overwrite": True,
            "seed": 1,
        }
        yield Command("build_vocab", self.name, config)
        folder.record(self.name, self.options)

    def size(self, folder: Folder, side: str) -> int:
        return (folder / self._vocabulary(side)).read_bytes().count(b"\n")

    def _vocabulary(self, side: str) -> str:
        return f"{self.name}.{'src' if self.shared else side}"

    def _learnt_from(self, side: str) -> str:
        return "joint" if self.joint else side

    @property
    def _lmvr_model(self) -> str:
        return f"subwords/lmvr-{self.source_merges}.src"

    @property
    def _drops(self) -> bool:
        return bool(self.source_dropout or self.target_dropout)

    @property
    def _merges(self) -> dict[str, int]:
        return {"src": self.source_merges, "tgt": self.target_merges}


def _model(side: str, merges: int) -> str:
    return f"subwords/bpe-{merges}.{side}"


def _learn(folder: Folder, side: str, merges: int) -> None:
    model = folder / _model(side, merges)
    files = [str(folder / f"{TRAIN}.{s}") for s in (("src", "tgt") if side == "joint" else [side])]
    text = " and ".join(files)
    if model.exists():
        return
    log.info(f"Learning up to {merges:,} BPE merges from {text}")
    learner = pyonmttok.BPELearner(tokenizer=pyonmttok.Tokenizer(_MODE), symbols=merges)
    for file in files:
        learner.ingest_file(file)
    model.parent.mkdir(exist_ok=True)
    with replacing(model) as scratch:
        try:
            learner.learn(str(scratch))
        except RuntimeError as error:
            raise InputError(f"cannot learn BPE from {text}: {error}") from error
