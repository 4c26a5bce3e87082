"""A whole run of `onmt_lmm train`: its texts, its one or two trainings, and its scores."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from onmt_lmm.api import load
from onmt_lmm.compare.folder import Folder, Kind, locked
from onmt_lmm.compare.jobs import duration
from onmt_lmm.compare.scheduler import Machine
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.records import Evaluation
from onmt_lmm.hosts.opennmt.checkpoint import storage
from onmt_lmm.hosts.opennmt.model.sizes import parse_options
from onmt_lmm.recipe import recipes, scoring
from onmt_lmm.recipe.back_translation import with_back_translation
from onmt_lmm.recipe.budget import Budget
from onmt_lmm.recipe.inputs import Inputs, Prepare, read_inputs, refuse_changes
from onmt_lmm.recipe.request import Limit, Request
from onmt_lmm.recipe.training import Training

log = logging.getLogger(__name__)

MODEL = "model.pt"
_KIND = Kind("train", "run", marker="training-run.json", format=1)
_SCORING_SHARE = 0.05  # of a budget


def train(request: Request, machine: Machine, prepare: Prepare, began: float) -> dict:
    """Writes `model.pt`, and returns each test set's `Evaluation`. A dry run only logs its plan.

    `began` is the `time.monotonic()` from which this call counts.
    """
    parse_options(request.train_options)  # A mistake in them is told now, and not after hours.
    with _opened(request) as folder:
        resumed = _has_begun(folder.root)
        if resumed and request.limit == Limit():
            request = replace(request, limit=folder.read("limit.json", Limit) or Limit())
        budget = Budget(folder, request.limit.minutes, began, resumed)
        inputs = read_inputs(request, folder, prepare, machine.device)
        refuse_changes(request, inputs, folder, resumed)
        if resumed and (folder / MODEL).exists() and folder.recall("run", request.limit):
            request.announce("This run has finished. With a higher -minutes or -steps it goes on.")
        elif request.dry_run:
            _plan(request, inputs, folder, machine, budget)
        else:
            _carry_out(request, inputs, folder, machine, budget)
        scores = {} if request.dry_run else folder.read("scores.json", dict) or {}
    return {name: Evaluation.from_json(stored) for name, stored in scores.items()}


def _has_begun(root: Path) -> bool:
    kept = (root / MODEL).exists() or any(root.glob("**/model_step_*.pt"))
    return kept and (root / _KIND.marker).exists()


@contextmanager
def _opened(request: Request) -> Iterator[Folder]:
    """A dry run leaves nothing behind, and a run that never saved a step starts afresh."""
    root = request.out
    for path in request.inputs:
        if root.resolve() in (path.resolve(), *path.resolve().parents):
            raise InputError(f"{path} is in {root}, which train writes to. Give -out a new folder.")
    with ExitStack() as stack:
        if request.dry_run and not _has_begun(root):
            _KIND.refuse_other_files(root)
            root = Path(stack.enter_context(TemporaryDirectory()))
        folder = stack.enter_context(locked(root, _KIND))
        if not _has_begun(root):
            for name in ("data", "subwords", "runs", "reverse", "tests"):
                shutil.rmtree(folder / name, ignore_errors=True)
        yield folder


def _training(
    request: Request, inputs: Inputs, folder: Folder, machine: Machine, budget: Budget
) -> Training:
    """The last one, after any that back-translation needs."""
    corpora, gpu, given = inputs.corpora, bool(machine.gpus), request.train_options
    if inputs.mono:
        corpora = with_back_translation(request, inputs, folder, machine, budget)
    if inputs.base:
        is_lmm = inputs.base.info.options["family"] == "lmm"
        candidates = recipes.fine_tuning(corpora, is_lmm, gpu, given)
    else:
        candidates = recipes.from_scratch(corpora, gpu, given)
    return Training(request, folder, machine, corpora, inputs.dev, candidates)


def _plan(
    request: Request, inputs: Inputs, folder: Folder, machine: Machine, budget: Budget
) -> None:
    training = _training(request, inputs, folder, machine, budget)
    recipe = training.run(budget, 1 - _SCORING_SHARE).recipe
    # Searching for a sentence takes about as long as training on it.
    sentences = sum(map(len, inputs.tests.values())) * (2 if inputs.base else 1)
    seconds = sentences * recipe.step_seconds / recipe.batch_size
    budget.pretend(min(seconds, _SCORING_SHARE * budget.seconds) if budget.seconds else seconds)
    request.announce(f"With preparing and scoring, the run takes about {duration(budget.spent)}.")


def _carry_out(
    request: Request, inputs: Inputs, folder: Folder, machine: Machine, budget: Budget
) -> None:
    folder.forget("run")
    folder.write("limit.json", request.limit)
    try:
        before = None
        if inputs.base:
            seconds = budget.seconds and _SCORING_SHARE * budget.seconds
            translate = partial(scoring.translate_tests, inputs.base, inputs.tests, seconds)
            before = folder.cached("tests/before", None, dict, translate)
        training = _training(request, inputs, folder, machine, budget)
        training.run(budget, 1 - _SCORING_SHARE)
        storage.write({**storage.read(training.best), "optim": None}, folder / MODEL)
        model, language = load(folder / MODEL, machine.device), request.languages[1]
        scores = scoring.score(model, inputs.tests, before, budget.until(1), folder, language)
        folder.write("scores.json", {name: each.to_json() for name, each in scores.items()})
        folder.record("run", request.limit)
    except KeyboardInterrupt as interruption:
        interruption.args = ("The same command resumes.",)
        raise
    finally:
        budget.save()
    log.info(f"The run has taken {duration(budget.spent)}.")
