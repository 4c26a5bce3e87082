"""A run's scores on the pairs that it held out, beside those of the model that it started from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from onmt_lmm.api import Model
from onmt_lmm.compare.folder import Folder
from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.evaluation.suite import Evaluation, Run, System, evaluate
from onmt_lmm.recipe.translating import translate_within

Translations = Mapping[str, Sequence[str]]  # of the first sentences of each test set

_SHOWN = ("bleu", "chrf3")


def translate_tests(model: Model, tests: Mapping[str, Bitext], seconds: float | None) -> dict:
    each = None if seconds is None else seconds / len(tests)
    return {name: [*translate_within(model, text.sources, each)] for name, text in tests.items()}


def score(
    model: Model,
    tests: Mapping[str, Bitext],
    before: Translations | None,
    seconds: float | None,
    folder: Folder,
    language: str,
) -> dict[str, Evaluation]:
    """With translations from `before`, it takes the same sentences, however long that is."""
    if before:
        tests = {name: text.select(range(len(before[name]))) for name, text in tests.items()}
    scores = {}
    for name, lines in translate_tests(model, tests, None if before else seconds).items():
        text = tests[name].select(range(len(lines)))
        text.write(folder / f"tests/{name}")
        folder.write(f"tests/{name}.txt", "".join(f"{line}\n" for line in lines))
        named = {"before": before[name], "after": lines} if before else {"model": lines}
        systems = [System(label, [Run(output)]) for label, output in named.items()]
        scores[name] = evaluate(text.targets, systems, language=language, ter=False)
    return scores


def headline(evaluation: Evaluation) -> Evaluation:
    return replace(evaluation, measures=tuple(m for m in evaluation.measures if m.key in _SHOWN))
