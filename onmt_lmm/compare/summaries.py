"""Gathers finished runs into a summary of each system, and the scores of each test set."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from hashlib import sha256

from onmt_lmm.compare.inputs import TrainDevTest, overlap, read_outside_scores
from onmt_lmm.compare.runs import SeededRun
from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.evaluation import suite
from onmt_lmm.evaluation.analysers import Analyser
from onmt_lmm.report.results import ScoredTestSet, TrainedSystem

log = logging.getLogger(__name__)

RunsBySystem = Mapping[str, Sequence[SeededRun]]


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
    first = next(iter(runs.values()))[0]
    experiment, data, text = first.experiment, first.data, first.data.tests[test]
    files = {name: [run.translations(test) for run in seeds] for name, seeds in runs.items()}
    files |= {name: [file] for name, file in data.outside[test].items()}
    outputs = {}
    for name, seeds in files.items():
        likelihoods: list = [run.reference_scores(test) for run in runs.get(name, ())]
        scores = read_outside_scores(experiment, test, name, seeds)
        outputs[name] = [*map(suite.Run, (f.lines for f in seeds), likelihoods or [None], scores)]
    metrics = {metric for seeds in outputs.values() for metric in seeds[0].outside}
    lower = sorted(metrics.intersection(experiment.lower_is_better))

    def evaluate(part: Bitext, systems: Sequence[suite.System]) -> suite.Evaluation:
        log.info(f"Scoring {len(part):,} sentences of {test}")
        return suite.evaluate(
            part.references,
            systems,
            language=experiment.tgt_lang,
            source=part.sources,
            frequencies=suite.count_words(data.train.targets),
            analyser=analyser,
            lower_is_better=lower,
        )

    for name, rows in _subsets(test, text, data, by_source=bool(experiment.sources)):
        part = text.select(rows)
        systems = [suite.System(n, [_select(run, rows) for run in outputs[n]]) for n in outputs]
        inputs = repr([part, systems, experiment.tgt_lang, analyser and analyser.name, lower])
        digest, compute = sha256(inputs.encode()).hexdigest(), partial(evaluate, part, systems)
        yield ScoredTestSet(
            name=name,
            sources=part.sources,
            references=part.targets,
            other_references=part.other_references,
            translations={system.name: list(system.runs[0].hypotheses) for system in systems},
            evaluation=first.folder.cached(f"scores/{name}", digest, suite.Evaluation, compute),
        )


def _subsets(
    test: str, text: Bitext, data: TrainDevTest, by_source: bool
) -> Iterator[tuple[str, Sequence[int]]]:
    rows = range(len(text))
    yield test, rows
    if 0 < len(leaked := overlap(text, data.train, exact=data.exact_overlap)) < len(text):
        yield f"{test}, without the sentences that training had", sorted(set(rows) - leaked)
    if by_source:
        seen = suite.count_words(data.train.sources).keys()
        if unseen := [row for row in rows if suite.count_words([text.sources[row]]).keys() - seen]:
            yield f"{test}, with unseen source words", unseen


def _select(run: suite.Run, rows: Sequence[int]) -> suite.Run:
    def pick(items: Sequence) -> list:
        return [items[row] for row in rows]

    outside = {metric: pick(scores) for metric, scores in run.outside.items()}
    return suite.Run(pick(run.hypotheses), run.scores and pick(run.scores), outside)
