"""Translating the validation corpus, for `-valid_metrics` and `-best_checkpoint chrf`."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from onmt.scorers import Scorer
from sacrebleu.metrics import CHRF as ChrF
from torch import nn

from onmt_lmm.host import tokenisation
from onmt_lmm.host.corpora import Corpus
from onmt_lmm.host.option_table import translation_defaults
from onmt_lmm.host.translator import TextTranslator

CHRF = "chrF3"


class ChrfScorer(Scorer):
    def compute_score(self, preds: list[str], texts_refs: list[str]) -> float:
        return ChrF(beta=3).corpus_score(preds, [texts_refs]).score


class ValidationTranslator:
    """In the place of the host's `ScoringPreparator`: greedy, and with room for long output."""

    def __init__(self, corpus: Corpus, model: nn.Module, vocabs: dict, opt: Namespace) -> None:
        self.transforms = list(corpus.transforms)
        self._sources, self._references = map(list, zip(*corpus.pairs()))
        self._dump = Path(opt.dump_preds) if opt.scoring_debug and opt.dump_preds else None
        search = translation_defaults()
        vars(search).update(beam_size=1, max_length_ratio=3.0, batch_size=64)
        captured = tokenisation.capture(opt, opt.data[corpus.name])
        self._translator = TextTranslator(model, vocabs, opt, captured, search)

    def translate(self, model: nn.Module, gpu_rank: int, step: int) -> tuple[list[str], list[str]]:
        outputs = [best[0].text for best in self._translator.translate(self._sources)]
        if self._dump:
            rows = zip(self._sources, self._references, outputs)
            (self._dump / f"preds.valid_step_{step}.txt").write_text(
                "".join("SOURCE: {}\nREF: {}\nPRED: {}\n\n".format(*row) for row in rows), "utf-8"
            )
        return outputs, self._references
