"""Scores several systems on one test set, with every measure that the given material allows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any

from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.analysers import Analyser
from onmt_lmm.evaluation.bootstrap import Bootstrap
from onmt_lmm.evaluation.languages import is_unspaced
from onmt_lmm.evaluation.metrics import Metric
from onmt_lmm.evaluation.metrics.copying import copy_metrics
from onmt_lmm.evaluation.metrics.edit_rate import ter_metric
from onmt_lmm.evaluation.metrics.outside import outside_metrics
from onmt_lmm.evaluation.metrics.overlap import analysed_metric, surface_metrics
from onmt_lmm.evaluation.metrics.perplexity import perplexity_metrics, score_references
from onmt_lmm.evaluation.metrics.trigram_kl import trigram_metric
from onmt_lmm.evaluation.metrics.verbosity import length_metric, repeat_metric
from onmt_lmm.evaluation.metrics.word_accuracy import count_words, word_metrics
from onmt_lmm.evaluation.records import Evaluation, Run, System, SystemResult
from onmt_lmm.log import progress
from onmt_lmm.text.files import clean

__all__ = ["Evaluation", "Run", "System", "count_words", "evaluate", "score_references"]

RESAMPLES = 1000
_FEWEST_RESAMPLES = 100


def evaluate(
    reference: Sequence[str] | Sequence[Sequence[str]],
    systems: Sequence[System],
    *,
    language: str | None = None,
    source: Sequence[str] | None = None,
    frequencies: Mapping[str, int] | None = None,
    analyser: Analyser | None = None,
    resamples: int = RESAMPLES,
    ter: bool = True,
    lower_is_better: Collection[str] = (),
) -> Evaluation:
    """Scores each system, and tests each against every other.

    `reference` is a list of sentences, or a list of such lists. `language` is the target's tag,
    which chooses BLEU's tokeniser.
    `source` adds the copying measures, `frequencies` (`count_words` of the training targets) the
    word measures, `analyser` t-BLEU, and a run's `scores` perplexity. A run's `outside` scores
    become measures too, for which higher is better unless `lower_is_better` names them.
    """
    if resamples < _FEWEST_RESAMPLES:
        raise InputError(f"a 95% interval needs {_FEWEST_RESAMPLES} resamples, not {resamples}")
    documents: Any = [reference] if all(isinstance(s, str) for s in reference) else reference
    references = [list(map(clean, document)) for document in documents]
    _check(references, systems, source)
    systems = [
        System(s.name, [replace(run, hypotheses=[*map(clean, run.hypotheses)]) for run in s.runs])
        for s in systems
    ]
    metrics = surface_metrics(references, language)
    if analyser is not None:
        metrics.insert(1, analysed_metric(references, analyser))
    if ter:
        metrics.append(ter_metric(references, language))
    first, runs = references[0], [run for system in systems for run in system.runs]
    metrics += [*outside_metrics(runs, lower_is_better), length_metric(bleu=metrics[0])]
    others = word_metrics(first, frequencies) if frequencies is not None else []
    others.append(repeat_metric(first))
    if is_unspaced(first):
        others = _noted(others, "each character is a word")
    others += [*perplexity_metrics(first, runs, frequencies), trigram_metric(first)]
    if source is not None:
        others += copy_metrics(list(map(clean, source)), first)
    metrics += _noted(others, "first reference only") if len(references) > 1 else others

    bootstrap = Bootstrap(len(first), resamples)
    found = {
        metric.measure.key: bootstrap.estimate(metric, systems)
        for metric in progress(metrics, "Scoring", "measures")
    }
    results = tuple(
        SystemResult(s.name, {key: each[s.name] for key, each in found.items() if s.name in each})
        for s in systems
    )
    measures = tuple(metric.measure for metric in metrics)
    return Evaluation(len(first), bootstrap.signature, measures, results)


def _noted(metrics: Sequence[Metric], note: str) -> list[Metric]:
    return [
        replace(m, measure=replace(m.measure, signature=f"{m.measure.signature}; {note}"))
        for m in metrics
    ]


def _check(
    references: Sequence[Sequence[str]], systems: Sequence[System], source: Sized | None
) -> None:
    if not any(references[0]):
        raise InputError("the reference has no text")
    names, reference = [system.name for system in systems], references[0]
    lists = [("the source", source), *(("another reference", each) for each in references)]
    for system in systems:
        if names.count(system.name) > 1:
            raise InputError(f"two systems are named {system.name}")
        lists += [
            (system.name, part)
            for run in system.runs
            for part in (run.hypotheses, run.scores, *run.outside.values())
        ]
    for name, part in lists:
        if part is not None and len(part) != len(reference):
            raise InputError(f"{name} has {len(part)} sentences and the reference {len(reference)}")
