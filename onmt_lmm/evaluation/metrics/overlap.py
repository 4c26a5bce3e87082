"""BLEU, chrF and BLEU over morphological analyses, all computed by sacreBLEU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from onmt_lmm.evaluation.analysers import Analyser
from onmt_lmm.evaluation.languages import bleu_tokeniser
from onmt_lmm.evaluation.metrics import Metric
from onmt_lmm.evaluation.records import Measure
from onmt_lmm.log import progress


class _Bleu(BLEU):
    """Keeps the references as text, since their n-grams take hundreds of times the room."""

    def _extract_reference_info(self, refs: Sequence[str]) -> dict[str, Any]:
        return {"texts": refs}

    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: Any) -> list[int]:
        ngrams = super()._extract_reference_info(ref_kwargs["texts"])
        return super()._compute_segment_statistics(hypothesis, ngrams)


class _Chrf(CHRF):
    """Keeps the references as text too. Its counts are the first of chrF++'s, which are shared."""

    def __init__(self, counts: Callable[[str, str], list[int]], **settings: Any) -> None:
        super().__init__(**settings)
        self._counts = counts

    def _extract_reference_info(self, refs: Sequence[str]) -> dict[str, Any]:
        return {"texts": refs}

    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: Any) -> list[int]:
        each = (self._counts(hypothesis, text)[: 3 * self.order] for text in ref_kwargs["texts"])
        return max(each, key=self._compute_f_score)


def surface_metrics(references: Sequence[Sequence[str]], language: str | None) -> list[Metric]:
    tokeniser, given = bleu_tokeniser(references[0], language), without_gaps(references)
    fullest = CHRF(word_order=2)

    @cache
    def counts(hypothesis: str, reference: str) -> list[int]:
        ngrams = fullest._extract_reference_info([reference])
        return fullest._compute_segment_statistics(hypothesis, ngrams)

    chrf = partial(_Chrf, counts, references=given)
    return [
        _metric("bleu", "BLEU", _Bleu(tokenize=tokeniser, references=given)),
        _metric("chrf3", "chrF3", chrf(beta=3), prefix="beta:3|"),
        _metric("chrf2", "chrF2", chrf(), prefix="beta:2|"),
        _metric("chrf++", "chrF++", chrf(word_order=2), prefix="beta:2|"),
    ]


def analysed_metric(references: Sequence[Sequence[str]], analyser: Analyser) -> Metric:
    """t-BLEU, or lemma BLEU from an analyser that gives no tags."""

    def analyse(sentences: Sequence[str]) -> list[str]:
        return [" ".join(units) for units in analyser.analyse(sentences)]

    key, label = ("t_bleu", "t-BLEU") if analyser.tags else ("lemma_bleu", "lemma BLEU")
    given = without_gaps([analyse(reference) for reference in references])
    scorer = _Bleu(tokenize="none", force=True, references=given)
    return _metric(key, label, scorer, f"analyser:{analyser.name}|", analyse)


def without_gaps(references: Sequence[Sequence[str]]) -> list[Any]:
    """Replaces a blank line by None, which sacreBLEU skips, if another reference has that line."""
    rows = ([line or None for line in row] if any(row) else row for row in zip(*references))
    return list(zip(*rows))


def _metric(
    key: str,
    label: str,
    scorer: BLEU | CHRF,
    prefix: str = "",
    prepare: Callable[[Sequence[str]], Sequence[str]] = list,
) -> Metric:
    @cache  # The length ratio asks for BLEU's counts again.
    def count(hypotheses: tuple[str, ...]) -> np.ndarray:
        sentences = progress(prepare(hypotheses), label, "sentences")
        return np.array(scorer._extract_corpus_statistics(sentences, None))

    # sacreBLEU's own significance tests use these two private methods in the same way.
    return Metric(
        Measure(key, label, group="quality", signature=f"{prefix}{scorer.get_signature()}"),
        lambda run: count(tuple(run.hypotheses)),
        lambda totals: np.array(
            [scorer._compute_score_from_stats(row).score for row in totals.astype(int).tolist()]
        ),
    )
