"""Gathering finished runs into evaluations."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from onmt_lmm.evaluation import suite
from onmt_lmm.evaluation.analysers import Analyser
from onmt_lmm.experiment.corpus import Bitext
from onmt_lmm.experiment.results import HeldOutSet, TrainedSystem
from onmt_lmm.experiment.runs import Run
from onmt_lmm.experiment.systems import describe

log = logging.getLogger(__name__)


class _Score(NamedTuple):
    log_prob: float
    unknown: int


def summarise(runs: Sequence[Run]) -> tuple[TrainedSystem, ...]:
    """The systems in order, but where BPE comes first, its best variant on dev takes that place."""
    systems = [
        TrainedSystem(
            name,
            describe(own[0].system),
            own[0].options["hidden_size"],
            own[0].history()["parameters"],
            tuple(run.result() for run in own),
        )
        for name, own in _by_system(runs).items()
    ]
    if runs[0].system.kind == "bpe":
        names = {run.system.name for run in runs if run.system.kind == "bpe"}
        best = max(
            (system for system in systems if system.name in names),
            key=lambda system: sum(run.dev_bleu + run.dev_chrf3 for run in system.runs),
        )
        systems.sort(key=lambda system: system is not best)
    return tuple(systems)


def score_test(
    test: str, order: Sequence[str], runs: Sequence[Run], train: Bitext, analyser: Analyser | None
) -> HeldOutSet:
    folder, text = runs[0].folder, runs[0].tests[test].text
    by_system = _by_system(runs)

    def evaluate() -> object:
        log.info(f"Scoring {test}")
        systems = [
            suite.System(name, [_scored(run, test) for run in by_system[name]]) for name in order
        ]
        frequencies = suite.count_words(train.targets)
        return suite.evaluate(
            text.targets, systems, source=text.sources, frequencies=frequencies, analyser=analyser
        ).to_json()

    origins = [run.origin(test) for name in order for run in by_system[name]]
    inputs = {"translations": origins, "analyser": analyser.name if analyser else None}
    evaluation = suite.Evaluation.from_json(folder.once(f"scores/{test}", inputs, evaluate))
    translations = {name: tuple(by_system[name][0].output(test)) for name in order}
    return HeldOutSet(test, tuple(text.sources), tuple(text.targets), translations, evaluation)


def _by_system(runs: Sequence[Run]) -> Mapping[str, Sequence[Run]]:
    by_system: dict[str, list[Run]] = {}
    for run in runs:
        by_system.setdefault(run.system.name, []).append(run)
    return by_system


def _scored(run: Run, test: str) -> suite.Run:
    score = partial(_score_references, run, run.tests[test].text)
    rows = run.folder.once(f"{run.name}/references/{test}", run.origin(test), score)
    return suite.Run(run.output(test), [_Score(*row) for row in rows])


def _score_references(run: Run, text: Bitext) -> list[_Score]:
    from onmt_lmm.api import load  # takes seconds, which a finished comparison is spared

    model = load(run.folder / run.model, device="cuda" if run.gpu else "cpu")
    return [_Score(s.log_prob, s.unknown) for s in model.score(text.sources, text.targets)]
