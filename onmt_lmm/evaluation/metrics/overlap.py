"""BLEU, chrF and BLEU over morphological analyses, all computed by sacreBLEU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from onmt_lmm.evaluation.analysers import Analyser
from onmt_lmm.evaluation.languages import bleu_tokeniser
from onmt_lmm.evaluation.metrics import Metric
from onmt_lmm.evaluation.records import Measure


def surface_metrics(references: Sequence[Sequence[str]], language: str | None) -> list[Metric]:
    tokeniser, given = bleu_tokeniser(references[0], language), without_gaps(references)
    return [
        _metric("bleu", "BLEU", BLEU(tokenize=tokeniser, references=given)),
        _metric("chrf3", "chrF3", CHRF(beta=3, references=given), prefix="beta:3|"),
        _metric("chrf2", "chrF2", CHRF(references=given), prefix="beta:2|"),
        _metric("chrf++", "chrF++", CHRF(word_order=2, references=given), prefix="beta:2|"),
    ]


def analysed_metric(references: Sequence[Sequence[str]], analyser: Analyser) -> Metric:
    """t-BLEU, or lemma BLEU from an analyser that gives no tags."""

    def analyse(sentences: Sequence[str]) -> list[str]:
        return [" ".join(units) for units in analyser.analyse(sentences)]

    key, label = ("t_bleu", "t-BLEU") if analyser.tags else ("lemma_bleu", "lemma BLEU")
    given = without_gaps([analyse(reference) for reference in references])
    scorer = BLEU(tokenize="none", force=True, references=given)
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
    # sacreBLEU's own significance tests use these two private methods in the same way.
    return Metric(
        Measure(key, label, group="quality", signature=f"{prefix}{scorer.get_signature()}"),
        lambda run: scorer._extract_corpus_statistics(prepare(run.hypotheses), None),
        lambda totals: np.array(
            [scorer._compute_score_from_stats(row).score for row in totals.astype(int).tolist()]
        ),
    )
