"""More pairs from text in the target language, whose sources a reverse model writes."""

from __future__ import annotations

import logging
import math
from dataclasses import replace

from onmt_lmm.api import load
from onmt_lmm.compare.folder import Folder
from onmt_lmm.compare.scheduler import Machine
from onmt_lmm.corpora.bitext import Bitext, fault_of
from onmt_lmm.errors import InputError
from onmt_lmm.recipe import recipes
from onmt_lmm.recipe.budget import Budget
from onmt_lmm.recipe.inputs import Inputs
from onmt_lmm.recipe.request import Request
from onmt_lmm.recipe.texts import MAX_WORDS, Corpus
from onmt_lmm.recipe.training import Training
from onmt_lmm.recipe.translating import translate_within
from onmt_lmm.text.files import read_lines

log = logging.getLogger(__name__)

# The shares of a budget at which the reverse model's training and its translating end.
_TRAINING_ENDS, _TRANSLATING_ENDS = 0.35, 0.5
_GREEDY_COST = 0.5  # the time of translating a sentence, over that of training on it
_SOURCES = "translations.txt"


def with_back_translation(
    request: Request, inputs: Inputs, run_folder: Folder, machine: Machine, budget: Budget
) -> dict[str, Corpus]:
    """Adds the new pairs by their number, but as at most half of a batch: they are the poorer."""
    folder, real = replace(run_folder, root=run_folder / "reverse"), inputs.corpora
    sources = [*read_lines(folder / _SOURCES)] if (folder / _SOURCES).exists() else []
    if not folder.recall("translating", None):
        sources = _translate(request, inputs, folder, machine, budget, sources)
    if not (pairs := [p for p in zip(sources, inputs.mono) if not fault_of(p, MAX_WORDS)]):
        raise InputError("the reverse model wrote no usable sentence. Give a new run more time.")
    times = math.ceil(sum(len(each.text) for each in real.values()) / len(pairs))
    synthetic = Corpus(Bitext.of(pairs), sum(each.weight for each in real.values()))
    return {n: Corpus(c.text, c.weight * times) for n, c in real.items()} | {"synthetic": synthetic}


def _translate(
    request: Request,
    inputs: Inputs,
    folder: Folder,
    machine: Machine,
    budget: Budget,
    sources: list[str],
) -> list[str]:
    """Adds to the sources that an earlier call has written."""
    corpora = {name: Corpus(c.text.reversed(), c.weight) for name, c in inputs.corpora.items()}
    request = request.reversed()
    candidates = recipes.from_scratch(corpora, bool(machine.gpus), request.train_options)
    training = Training(request, folder, machine, corpora, inputs.dev.reversed(), candidates)
    recipe = training.run(budget, _TRAINING_ENDS).recipe
    rest, seconds = inputs.mono[len(sources) :], budget.until(_TRANSLATING_ENDS)
    if request.dry_run:
        cost = _GREEDY_COST * recipe.step_seconds / recipe.batch_size
        count = len(rest) if seconds is None else min(len(rest), max(1, int(seconds / cost)))
        budget.pretend(count * cost)
        return [*sources, *rest[:count]]  # Only their number counts.
    model = load(training.best, machine.device)
    try:
        for source in translate_within(model, rest, seconds, beam_size=1):
            sources.append(source)
    finally:
        folder.write(_SOURCES, "".join(f"{line}\n" for line in sources))
    folder.record("translating", None)
    log.info(f"Back-translated {len(sources):,} of {len(inputs.mono):,} lines")
    return sources
