"""Translating the validation corpus, for `-valid_metrics` and `-best_checkpoint chrf`."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from onmt.scorers import Scorer
from sacrebleu.metrics import CHRF as ChrF
from torch import nn

from onmt_lmm.host import ranks, tokenisation
from onmt_lmm.host.corpora import Corpus
from onmt_lmm.host.loading import Loaded
from onmt_lmm.host.option_table import translation_defaults
from onmt_lmm.host.translator import TextTranslator

CHRF = "chrF3"


class ChrfScorer(Scorer):
    def compute_score(self, preds: list[str], texts_refs: list[str]) -> float:
        return ChrF(beta=3).corpus_score(preds, [texts_refs]).score


class ValidationTranslator:
    """In the place of the host's `ScoringPreparator`: greedy, and with room for long output."""

    def __init__(self, corpus: Corpus, vocabs: dict, opt: Namespace) -> None:
        self.transforms = list(corpus.transforms)
        self._sources, self._references = map(list, zip(*corpus.pairs()))
        self._dump = Path(opt.dump_preds) if opt.scoring_debug and opt.dump_preds else None
        self._search = translation_defaults()
        vars(self._search).update(beam_size=1, max_length_ratio=3.0, batch_size=64)
        self._loaded = Loaded([], vocabs, opt, tokenisation.capture(opt, opt.data[corpus.name]))

    def translate(self, model: nn.Module, gpu_rank: int, step: int) -> tuple[list[str], list[str]]:
        translator = TextTranslator(self._loaded._replace(models=[model]), self._search)
        outputs = [best[0].text for best in translator.translate(self._sources)]
        if self._dump and not ranks.own():
            rows = zip(self._sources, self._references, outputs)
            (self._dump / f"preds.valid_step_{step}.txt").write_text(
                "".join("SOURCE: {}\nREF: {}\nPRED: {}\n\n".format(*row) for row in rows), "utf-8"
            )
        return outputs, self._references
