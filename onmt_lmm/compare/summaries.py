"""Gathers finished runs into a summary of each system, and the scores of each test set."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from onmt_lmm.compare.inputs import overlap
from onmt_lmm.compare.runs import SeededRun
from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.evaluation import suite
from onmt_lmm.evaluation.analysers import Analyser
from onmt_lmm.evaluation.languages import bleu_tokeniser
from onmt_lmm.report.results import ScoredTestSet, TrainedSystem

log = logging.getLogger(__name__)

RunsBySystem = Mapping[str, Sequence[SeededRun]]


@dataclass(frozen=True)
class _ReferenceLikelihood:
    log_prob: float
    unknown: int


def summarise_systems(runs: RunsBySystem) -> list[TrainedSystem]:
    """Keeps their order, but if BPE is first, its best variant on dev becomes the baseline."""
    specs = {name: seeds[0].system for name, seeds in runs.items()}
    systems = [
        TrainedSystem(
            name=name,
            description=specs[name].description,
            width=seeds[0].options["hidden_size"],
            parameters=seeds[0].history().parameters,
            runs=[run.summary() for run in seeds],
        )
        for name, seeds in runs.items()
    ]
    bpe = [s for s in systems if specs[s.name].architecture == "bpe" and not specs[s.name].source]
    if systems[0] in bpe:
        best = max(bpe, key=lambda system: sum(r.dev_bleu + r.dev_chrf3 for r in system.runs))
        systems.sort(key=lambda system: system is not best)
    return systems


def score_test_set(
    test: str, runs: RunsBySystem, analyser: Analyser | None
) -> Iterator[ScoredTestSet]:
    """Yields the whole set, and then each subset that needs scores of its own."""
    every_run = [run for seeds in runs.values() for run in seeds]
    first = every_run[0]
    folder, data, language = first.folder, first.data, first.experiment.tgt_lang
    text = data.tests[test]

    def evaluate(rows: Sequence[int]) -> suite.Evaluation:
        log.info(f"Scoring {len(rows):,} sentences of {test}")
        part = text.select(rows)
        return suite.evaluate(
            part.references,
            [suite.System(name, [_output(r, test, rows) for r in runs[name]]) for name in runs],
            language=language,
            source=part.sources,
            frequencies=suite.count_words(data.train.targets),
            analyser=analyser,
        )

    inputs = {
        "translations": [run.fingerprint(test) for run in every_run],
        "analyser": analyser.name if analyser else None,
        "tokeniser": bleu_tokeniser(text.targets, language),
        "references": [Bitext(text.sources, other).digest for other in text.other_references],
    }
    by_source = any(run.system.source for run in every_run)
    for name, rows in _subsets(test, text, data.train, by_source):
        part, compute = text.select(rows), partial(evaluate, rows)
        yield ScoredTestSet(
            name=name,
            sources=part.sources,
            references=part.targets,
            other_references=part.other_references,
            translations={s: _select(runs[s][0].translations(test), rows) for s in runs},
            evaluation=folder.cached(f"scores/{name}", inputs, suite.Evaluation, compute),
        )


def _subsets(
    test: str, text: Bitext, train: Bitext, by_source: bool
) -> Iterator[tuple[str, Sequence[int]]]:
    rows = range(len(text))
    yield test, rows
    if 0 < len(leaked := overlap(text, train)) < len(text):
        yield f"{test}, without the sentences that training had", sorted(set(rows) - leaked)
    if by_source:
        seen = suite.count_words(train.sources).keys()
        if unseen := [row for row in rows if suite.count_words([text.sources[row]]).keys() - seen]:
            yield f"{test}, with unseen source words", unseen


def _select(items: Sequence, rows: Sequence[int]) -> list:
    return [items[row] for row in rows]


def _output(run: SeededRun, test: str, rows: Sequence[int]) -> suite.Run:
    def score() -> list[_ReferenceLikelihood]:
        from onmt_lmm.api import load  # This takes seconds to import.

        model = load(run.folder / run.file("model_best.pt"), device="cuda" if run.gpu else "cpu")
        scores = model.score(run.data.tests[test].sources, run.data.tests[test].targets)
        return [_ReferenceLikelihood(each.log_prob, each.unknown) for each in scores]

    step = run.file(f"references/{test}")
    scores = run.folder.cached(step, run.fingerprint(test), list[_ReferenceLikelihood], score)
    return suite.Run(_select(run.translations(test), rows), _select(scores, rows))
