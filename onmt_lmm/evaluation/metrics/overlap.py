"""BLEU, chrF, TER and BLEU over morphological analyses, all computed by sacreBLEU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF, TER
from tqdm import tqdm

from onmt_lmm.evaluation.analysers import Analyser
from onmt_lmm.evaluation.languages import bleu_tokeniser, is_unspaced, split_text
from onmt_lmm.evaluation.metrics import Metric
from onmt_lmm.evaluation.records import Measure

_progress = partial(tqdm, desc="TER", unit=" sentences", delay=10, mininterval=10)


def surface_metrics(references: Sequence[Sequence[str]], language: str | None) -> list[Metric]:
    tokeniser, given = bleu_tokeniser(references[0], language), _without_gaps(references)
    return [
        _metric("bleu", "BLEU", BLEU(tokenize=tokeniser, references=given)),
        _metric("chrf3", "chrF3", CHRF(beta=3, references=given), prefix="beta:3|"),
        _metric("chrf2", "chrF2", CHRF(references=given), prefix="beta:2|"),
        _metric("chrf++", "chrF++", CHRF(word_order=2, references=given), prefix="beta:2|"),
    ]


def ter_metric(references: Sequence[Sequence[str]], language: str | None) -> Metric:
    """TER splits at spaces. sacreBLEU splits Chinese for it, and other scripts are split here."""
    chinese = bleu_tokeniser(references[0], language) == "zh"
    by_character = not chinese and is_unspaced(references[0])

    def prepare(sentences: Sequence[str]) -> list[str]:
        return [" ".join(split_text(each)) if by_character else each for each in sentences]

    given = _without_gaps([prepare(reference) for reference in references])
    scorer = TER(normalized=chinese, asian_support=chinese, references=given)
    signature = f"{'split:char|' * by_character}{scorer.get_signature()}"
    return Metric(
        Measure("ter", "TER", group="quality", signature=signature, better="lower"),
        # The statistics are the number of edits and the references' mean length.
        lambda run: scorer._extract_corpus_statistics(_progress(prepare(run.hypotheses)), None),
        limits=(0, np.inf),
    )


def analysed_metric(references: Sequence[Sequence[str]], analyser: Analyser) -> Metric:
    """t-BLEU, or lemma BLEU from an analyser that gives no tags."""

    def analyse(sentences: Sequence[str]) -> list[str]:
        return [" ".join(units) for units in analyser.analyse(sentences)]

    key, label = ("t_bleu", "t-BLEU") if analyser.tags else ("lemma_bleu", "lemma BLEU")
    given = _without_gaps([analyse(reference) for reference in references])
    scorer = BLEU(tokenize="none", force=True, references=given)
    return _metric(key, label, scorer, f"analyser:{analyser.name}|", analyse)


def _without_gaps(references: Sequence[Sequence[str]]) -> list[Any]:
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
