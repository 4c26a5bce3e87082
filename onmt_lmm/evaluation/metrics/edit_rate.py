"""TER, with sacreBLEU's tokens, search and results, in a fraction of its time.

sacreBLEU prices each candidate shift by a beam edit distance in Python. The exact distance is a
lower bound of that, and RapidFuzz finds it quickly, so most candidates need no other.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics import TER, lib_ter

from onmt_lmm.evaluation.languages import bleu_tokeniser, is_unspaced, split_text
from onmt_lmm.evaluation.metrics import Metric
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
    beam_distance, best = lib_ter.BeamEditDistance(reference), math.inf

    def price(candidate: list[str]) -> tuple[int, str]:
        """The search calls this with `words` first, and reads only that call's trace."""
        nonlocal best
        bound = Levenshtein.distance(candidate, reference)
        if bound > best:
            return bound, ""
        distance, trace = beam_distance(candidate)
        best = min(best, distance)
        return distance, trace

    shifts = tried = 0
    while True:
        best = math.inf
        gain, shifted, tried = lib_ter._shift(words, reference, price, tried)
        if gain <= 0 or tried >= lib_ter._MAX_SHIFT_CANDIDATES:
            return shifts + beam_distance(words)[0]
        words, shifts = shifted, shifts + 1
