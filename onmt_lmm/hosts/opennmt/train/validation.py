"""Translating the validation corpus, for `-valid_metrics` and `-best_checkpoint chrf`."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from onmt.scorers import Scorer
from sacrebleu.metrics import CHRF as ChrF
from torch import nn

from onmt_lmm.data.corpus import Corpus
from onmt_lmm.hosts.opennmt.data.tokenisation import capture, tags_of
from onmt_lmm.hosts.opennmt.options import flags
from onmt_lmm.hosts.opennmt.translate.loading import translator_cls
from onmt_lmm.text.files import write_text
from onmt_lmm.training import ranks

CHRF = "chrF3"


class ChrfScorer(Scorer):
    def compute_score(self, preds: list[str], texts_refs: list[str]) -> float:
        return ChrF(beta=3).corpus_score(preds, [texts_refs]).score


class ValidationTranslator:
    """In the place of the host's `ScoringPreparator`: greedy, and with the corpus's own tags."""

    def __init__(self, corpus: Corpus, vocabs: dict, opt: Namespace) -> None:
        entry = opt.data[corpus.name]
        self.transforms, self._vocabs = entry["transforms"], vocabs
        self._sources, self._references = map(list, zip(*corpus.pairs()))
        self._dump = Path(opt.dump_preds) if opt.scoring_debug and opt.dump_preds else None
        self._search = flags.changed(flags.translation_defaults(), beam_size=1, batch_size=64)
        record = replace(opt.onmt_lmm, tokenisation=capture(opt, entry), tags=[tags_of(entry)])
        self._model_opt = Namespace(**{**vars(opt), "onmt_lmm": record})

    def translate(self, model: nn.Module, gpu_rank: int, step: int) -> tuple[list[str], list[str]]:
        built = translator_cls(model).from_opt(model, self._vocabs, self._search, self._model_opt)
        outputs = [best[0].text for best in built.text.translate(self._sources, quiet=True)]
        if self._dump and not ranks.own():
            rows = zip(self._sources, self._references, outputs)
            text = "".join("SOURCE: {}\nREF: {}\nPRED: {}\n\n".format(*row) for row in rows)
            write_text(self._dump / f"preds.valid_step_{step}.txt", text)
        return outputs, self._references
