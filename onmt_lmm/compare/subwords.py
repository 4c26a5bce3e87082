"""BPE and LMVR models, and the vocabularies that the stock `onmt_build_vocab` counts with them."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import pyonmttok

from onmt_lmm.compare.folder import Folder
from onmt_lmm.compare.inputs import TRAIN
from onmt_lmm.compare.jobs import StockCommand
from onmt_lmm.compare.systems import Options
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import read_lines, replacing
from onmt_lmm.text.lmvr import learning

log = logging.getLogger(__name__)

_MODE = "aggressive"
_DROPOUT_PASSES = 5  # BPE-dropout gives other pieces each time, and the vocabulary needs them all.


def corpus_paths(prefix: str) -> Options:
    return {"path_src": f"{prefix}.src", "path_tgt": f"{prefix}.tgt"}


@dataclass(frozen=True)
class Subwords:
    """One segmentation of the training data."""

    src_merges: int
    tgt_merges: int
    src_dropout: float
    tgt_dropout: float
    lmvr: bool  # for the source, with as many units as it would have merges
    joint: bool  # the merges are learnt from both languages together
    shared: bool  # both languages have one vocabulary

    @property
    def name(self) -> str:
        kind = "shared-" if self.shared else "joint-" if self.joint else ""
        name = f"subwords/vocab-{kind}{'lmvr' * self.lmvr}{self.src_merges}-{self.tgt_merges}"
        if self.src_dropout or self.tgt_dropout:
            name += f"-dropout-{self.src_dropout}-{self.tgt_dropout}"
        return name

    @property
    def options(self) -> Options:
        options: dict[str, object] = {"transforms": ["onmt_tokenize"]}
        for side, merges in (("src", self.src_merges), ("tgt", self.tgt_merges)):
            options |= {
                f"{side}_vocab": f"{self.name}.{'src' if self.shared else side}",
                f"{side}_subword_type": "bpe",
                f"{side}_subword_model": f"subwords/bpe-{merges}.{'joint' if self.joint else side}",
                f"{side}_onmttok_kwargs": str({"mode": _MODE, "joiner_annotate": True}),
            }
        if self.shared:
            options["share_vocab"] = True
        if self.lmvr:
            options |= {
                "transforms": ["onmt_tokenize", "lmvr"],
                "src_subword_type": "none",
                "src_subword_model": f"subwords/lmvr-{self.src_merges}.src",
                "src_onmttok_kwargs": str({"mode": "none"}),
            }
        return options

    def vocabulary_size(self, folder: Folder, side: str) -> int:
        return (folder / self.options[f"{side}_vocab"]).read_bytes().count(b"\n")

    def commands(self, folder: Folder) -> Iterator[StockCommand]:
        """Learns the subword models, and then yields the command that counts the vocabularies."""
        if folder.recall(self.name, self.options):
            return
        self._learn(folder, "src", self.src_merges)
        self._learn(folder, "tgt", self.tgt_merges)
        passes = _DROPOUT_PASSES if self.src_dropout or self.tgt_dropout else 1
        config = {
            "data": {f"pass_{n + 1}": corpus_paths(TRAIN) for n in range(passes)},
            **self.options,
            "src_subword_alpha": self.src_dropout,
            "tgt_subword_alpha": self.tgt_dropout,
            "save_data": self.name,
            "n_sample": -1,
            "overwrite": True,
            "seed": 1,
        }
        yield StockCommand("build_vocab", self.name, config)
        folder.record(self.name, self.options)

    def _learn(self, folder: Folder, side: str, merges: int) -> None:
        model = folder / self.options[f"{side}_subword_model"]
        if model.exists():
            return
        log.info(f"Learning {model}")
        model.parent.mkdir(exist_ok=True)
        if self.lmvr and side == "src":
            learning.learn(read_lines(folder / f"{TRAIN}.src"), merges).segmenter.save(model)
            return
        learner = pyonmttok.BPELearner(tokenizer=pyonmttok.Tokenizer(_MODE), symbols=merges)
        for each in ("src", "tgt") if self.joint else [side]:
            learner.ingest_file(str(folder / f"{TRAIN}.{each}"))
        with replacing(model) as scratch:
            try:
                learner.learn(str(scratch))
            except RuntimeError as error:
                raise InputError(f"cannot learn {model} from the training text: {error}") from error
