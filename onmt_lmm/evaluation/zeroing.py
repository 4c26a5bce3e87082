"""What a translation loses when its features are all 0: the whole word, or just its ending?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sacrebleu.metrics import BLEU

from onmt_lmm.evaluation.languages import bleu_tokeniser, split_text

STEM = 4  # letters


class Scores(NamedTuple):
    normal: float
    zeroed: float


class Zeroing(NamedTuple):
    bleu: Scores
    stem_bleu: Scores  # with every word cut to its first `STEM` letters


def _stems(sentences: Sequence[str]) -> list[str]:
    return [" ".join(word[:STEM] for word in split_text(each)) for each in sentences]


def measure_zeroing(
    references: Sequence[str], normal: Sequence[str], zeroed: Sequence[str]
) -> Zeroing:
    words = BLEU(tokenize=bleu_tokeniser(references), references=[references])
    stems = BLEU(tokenize="none", force=True, references=[_stems(references)])
    return Zeroing(
        Scores(*(words.corpus_score(each, None).score for each in (normal, zeroed))),
        Scores(*(stems.corpus_score(_stems(each), None).score for each in (normal, zeroed))),
    )
