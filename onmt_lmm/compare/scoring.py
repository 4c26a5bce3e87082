"""Gathering finished runs into evaluations."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from onmt_lmm.compare.runs import Run
from onmt_lmm.compare.systems import describe
from onmt_lmm.compare.training_data import overlap
from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.evaluation import suite
from onmt_lmm.evaluation.analysers import Analyser
from onmt_lmm.evaluation.languages import bleu_tokeniser
from onmt_lmm.report.results import HeldOutSet, TrainedSystem

log = logging.getLogger(__name__)

_Item = TypeVar("_Item")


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
        names = {
            run.system.name for run in runs if run.system.kind == "bpe" and not run.system.source
        }
        best = max(
            (system for system in systems if system.name in names),
            key=lambda system: sum(run.dev_bleu + run.dev_chrf3 for run in system.runs),
        )
        systems.sort(key=lambda system: system is not best)
    return tuple(systems)


def score_test(
    test: str, order: Sequence[str], runs: Sequence[Run], train: Bitext, analyser: Analyser | None
) -> Iterator[HeldOutSet]:
    """Scores the whole set, and the parts of it that need a score of their own."""
    folder, text, language = runs[0].folder, runs[0].tests[test].text, runs[0].tests[test].language
    by_system = _by_system(runs)
    parts: dict[str, Sequence[int]] = {test: range(len(text))}
    if 0 < len(trained_on := overlap(text, train)) < len(text):
        fresh = [row for row in range(len(text)) if row not in trained_on]
        parts[f"{test}, without the sentences that training had"] = fresh
    if any(run.system.source for run in runs):
        seen = suite.count_words(train.sources).keys()
        unseen = [i for i, s in enumerate(text.sources) if suite.count_words([s]).keys() - seen]
        parts |= {f"{test}, with unseen source words": unseen} if unseen else {}

    def evaluate(rows: Sequence[int]) -> object:
        log.info(f"Scoring {len(rows):,} sentences of {test}")
        systems = [
            suite.System(name, [_scored(run, test, rows) for run in by_system[name]])
            for name in order
        ]
        return suite.evaluate(
            text.select(rows).references,
            systems,
            language=language,
            source=_some(text.sources, rows),
            frequencies=suite.count_words(train.targets),
            analyser=analyser,
        ).to_json()

    origins = [run.origin(test) for name in order for run in by_system[name]]
    inputs = {
        "translations": origins,
        "analyser": analyser.name if analyser else None,
        "tokeniser": bleu_tokeniser(text.targets, language),
        "references": [Bitext(text.sources, other).digest for other in text.other_references],
    }
    for part, rows in parts.items():
        scores = folder.once(f"scores/{part}", inputs, partial(evaluate, rows))
        yield HeldOutSet(
            part,
            _some(text.sources, rows),
            _some(text.targets, rows),
            {name: _some(by_system[name][0].output(test), rows) for name in order},
            suite.Evaluation.from_json(scores),
            tuple(_some(other, rows) for other in text.other_references),
        )


def _some(items: Sequence[_Item], rows: Sequence[int]) -> tuple[_Item, ...]:
    return tuple(items[row] for row in rows)


def _by_system(runs: Sequence[Run]) -> Mapping[str, Sequence[Run]]:
    by_system: dict[str, list[Run]] = {}
    for run in runs:
        by_system.setdefault(run.system.name, []).append(run)
    return by_system


def _scored(run: Run, test: str, rows: Sequence[int]) -> suite.Run:
    score = partial(_score_references, run, run.tests[test].text)
    scores = run.folder.once(f"{run.name}/references/{test}", run.origin(test), score)
    return suite.Run(_some(run.output(test), rows), [_Score(*scores[row]) for row in rows])


def _score_references(run: Run, text: Bitext) -> list[_Score]:
    from onmt_lmm.api import load  # takes seconds, which a finished comparison is spared

    model = load(run.folder / run.model, device="cuda" if run.gpu else "cpu")
    return [_Score(s.log_prob, s.unknown) for s in model.score(text.sources, text.targets)]
