"""TER, with sacreBLEU's tokens, search and results, in a fraction of its time.

sacreBLEU prices each candidate shift by a beam edit distance in Python. The exact distance is a
lower bound of that, and RapidFuzz finds it quickly, so most candidates need no other.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics import TER, lib_ter

from onmt_lmm.evaluation.languages import bleu_tokeniser, is_unspaced, split_text
from onmt_lmm.evaluation.metrics import Metric
from onmt_lmm.evaluation.metrics.edit_distance import EditMatrix
from onmt_lmm.evaluation.metrics.overlap import without_gaps
from onmt_lmm.evaluation.records import Measure, Run
from onmt_lmm.log import progress


def ter_metric(references: Sequence[Sequence[str]], language: str | None) -> Metric:
    """TER splits at spaces. sacreBLEU splits Chinese for it, and other scripts are split here."""
    chinese = bleu_tokeniser(references[0], language) == "zh"
    by_character = not chinese and is_unspaced(references[0])

    def split(sentences: Sequence[str]) -> list[str]:
        return [" ".join(split_text(each)) if by_character else each for each in sentences]

    def count(run: Run) -> Any:
        sentences = progress(split(run.hypotheses), "TER", "sentences")
        return scorer._extract_corpus_statistics(sentences, None)

    given = without_gaps([split(reference) for reference in references])
    scorer = _PrunedTER(normalized=chinese, asian_support=chinese, references=given)
    signature = f"{'split:char|' * by_character}{scorer.get_signature()}"
    measure = Measure("ter", "TER", group="quality", signature=signature, better="lower")
    return Metric(measure, count, limits=(0, np.inf))


class _PrunedTER(TER):
    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: Any) -> list[float]:
        """Returns the fewest edits to any reference, and the references' mean length."""
        words, references = hypothesis.split(), ref_kwargs["ref_words"]
        return [min(count_edits(words, each) for each in references), fmean(map(len, references))]


def count_edits(words: list[str], reference: list[str]) -> int:
    """Returns the number of edits that `lib_ter.translation_edit_rate` does."""
    if not reference:
        return len(words)
    shifts = tried = 0
    while True:
        matrix = EditMatrix(words, reference)
        gain, shifted, tried = lib_ter._shift(
            words, reference, _pricer(matrix, words, reference), tried
        )
        if gain <= 0 or tried >= lib_ter._MAX_SHIFT_CANDIDATES:
            return shifts + matrix.distance
        words, shifts = shifted, shifts + 1


def _pricer(
    matrix: EditMatrix, words: list[str], reference: list[str]
) -> Callable[[list[str]], tuple[int, str]]:
    """The search asks for `words` first, and reads only that call's trace."""
    best = matrix.distance

    def price(candidate: list[str]) -> tuple[int, str]:
        nonlocal best
        if candidate is words:
            return matrix.distance, matrix.trace()
        if (bound := Levenshtein.distance(candidate, reference, score_cutoff=best)) > best:
            return bound, ""
        best = min(best, distance := matrix.distance_of(candidate))
        return distance, ""

    return price
