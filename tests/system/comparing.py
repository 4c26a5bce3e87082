"""Toy data for comparisons, and their commands run without the cost of a new process each."""

import os
import random
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml

from onmt_lmm.compare import scheduler
from onmt_lmm.report.results import ComparisonResults
from tests import toy


def toy_pairs(count, seed):
    return random.Random(seed).sample(toy.sentences(), count)


def read_results(out):
    return ComparisonResults.model_validate_json(Path(out, "results.json").read_bytes())


def call_in(folder, program, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        toy.call(program, *arguments)


def skip_report(patch):
    """Writes results.json alone, since the figures take a second."""

    def write_results(results, folder):
        (folder / "results.json").write_text(results.model_dump_json(), "utf-8")

    patch.setattr("onmt_lmm.compare.comparison.write_report", write_results)


def run_in_process(patch):
    """Returns a list that gains the name of each command as it runs."""
    names = []

    def launch(command, folder, env):
        names.append(command.name)
        arguments = ("-config", f"{command.name}.yaml", *command.arguments)
        with mock.patch.dict(os.environ, ONMT_LMM_PARADIGMS=env["ONMT_LMM_PARADIGMS"]):
            call_in(folder.root, command.program, *arguments)
        return SimpleNamespace(poll=lambda: 0, communicate=lambda: None, returncode=0)

    patch.setattr(scheduler, "launch", launch)
    return names


def shorten(recipe, copy):
    """Copies a config with two steps for each variant, whose own steps outrank -steps."""
    settings = yaml.safe_load(recipe.read_text("utf-8"))
    for options in settings.get("variants", {}).values():
        options["train_steps"] = 2
    toy.write_config(copy, settings)
    return settings
