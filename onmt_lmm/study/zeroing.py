"""Measures whether setting all features to 0 costs a translation its words or only its endings."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import BaseModel
from sacrebleu.metrics import BLEU

from onmt_lmm.evaluation.languages import bleu_tokeniser, split_text
from onmt_lmm.evaluation.tables import Table, plain_table

STEM = 4  # letters


class BleuChange(BaseModel):
    normal: float
    zeroed: float

    def cells(self) -> tuple[str, ...]:
        share = f"{self.zeroed / self.normal:.2f}" if self.normal else "-"
        return f"{self.normal:.2f}", f"{self.zeroed:.2f}", share


class Zeroing(BaseModel):
    bleu: BleuChange
    stem_bleu: BleuChange  # with every word cut to its first `STEM` letters

    def table(self) -> Table:
        rows = [("words", *self.bleu.cells()), (f"first {STEM} letters", *self.stem_bleu.cells())]
        return plain_table("BLEU with all features 0", ("", "normal", "zeroed", "share"), rows)


def measure_zeroing(
    references: Sequence[str], normal: Sequence[str], zeroed: Sequence[str]
) -> Zeroing:
    def change(bleu: BLEU, references: Sequence[str], *outputs: Sequence[str]) -> BleuChange:
        normal, zeroed = (bleu.corpus_score(output, [references]).score for output in outputs)
        return BleuChange(normal=normal, zeroed=zeroed)

    texts = references, normal, zeroed
    stems = ([" ".join(w[:STEM] for w in split_text(line)) for line in text] for text in texts)
    return Zeroing(
        bleu=change(BLEU(tokenize=bleu_tokeniser(references)), *texts),
        stem_bleu=change(BLEU(tokenize="none", force=True), *stems),
    )
