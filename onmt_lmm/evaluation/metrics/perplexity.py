"""Perplexity per character of the raw reference, which is comparable between tokenisations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from onmt_lmm.evaluation.languages import words_of
from onmt_lmm.evaluation.metrics import Metric, ratio
from onmt_lmm.evaluation.records import Measure, Run, SentenceScore
from onmt_lmm.log import progress

if TYPE_CHECKING:
    from onmt_lmm.api import Model

_SCORED_AT_ONCE = 500
_measure = partial(Measure, group="vocabulary", better="lower", decimals=3)


def score_references(
    model: Model, source: Sequence[str], reference: Sequence[str]
) -> list[SentenceScore | None]:
    """Returns the model's score of each reference, or None where either side is blank."""
    kept = [n for n, pair in enumerate(zip(source, reference)) if all(map(str.strip, pair))]
    scores: dict[int, SentenceScore] = {}
    with progress(None, "Perplexity", "sentences", total=len(kept)) as bar:
        for start in range(0, len(kept), _SCORED_AT_ONCE):
            rows = kept[start : start + _SCORED_AT_ONCE]
            found = model.score([source[n] for n in rows], [reference[n] for n in rows])
            scores.update(zip(rows, found))
            bar.update(len(rows))
    return [scores.get(n) for n in range(len(reference))]


def perplexity_metrics(
    reference: Sequence[str], runs: Sequence[Run], frequencies: Mapping[str, int] | None
) -> list[Metric]:
    """Measures all sentences and those with unseen words, if any run has scores.

    An <unk> costs the same whatever text it replaces, which would flatter its model. So a sentence
    in which any model meets one is left out for every model.
    """
    rows = zip(*(run.scores for run in runs if run.scores is not None))
    spelled = np.array([all(s is not None and not s.unknown for s in row) for row in rows])
    if not spelled.size:
        return []
    lengths = np.array([len(sentence) + 1 for sentence in reference])  # + 1 for the end symbol

    def metric(key: str, label: str, which: str, chosen: np.ndarray) -> Metric:
        kept = chosen & spelled

        def count(run: Run) -> np.ndarray:
            if run.scores is None:
                return np.zeros((len(reference), 2))
            nats = [-s.log_prob if s is not None else 0.0 for s in run.scores]
            return np.where(kept, np.array([nats, lengths]), 0).T

        signature = (
            f"perplexity per character on {which}, less {chosen.sum() - kept.sum()} of"
            f" {chosen.sum()} that are blank or hold a unit some model only knows as <unk>"
        )
        measure = _measure(key, label, signature=signature, support=int(kept.sum()))
        return Metric(measure, count, lambda totals: np.exp(ratio(totals)), limits=(1, np.inf))

    metrics = [metric("perplexity", "Ppl", "all sentences", np.ones_like(spelled))]
    if frequencies is not None:
        unseen = np.array([any(not frequencies.get(w) for w in words_of(s)) for s in reference])
        which = "sentences with an unseen word"
        metrics.append(metric("perplexity_unseen", "Ppl unseen", which, unseen))
    return metrics
