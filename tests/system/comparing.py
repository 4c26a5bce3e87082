"""A toy corpus, and the stock commands run without the cost of a new process each."""

import importlib
import random
import sys
from types import SimpleNamespace

import pytest

from onmt_lmm.experiment import jobs

NOUNS = {"house": "ev", "hand": "el", "cat": "kedi", "ship": "gemi", "flower": "çiçek"}
CASES = {"in": "de", "from": "den", "to": "e", "of": "in"}


def toy_pairs(count, seed):
    """Synthetic phrases such as "from 12 cats", "12 kedilerden"."""
    draw = random.Random(seed)
    pairs = []
    for _ in range(count):
        noun, case, n = draw.choice(list(NOUNS)), draw.choice(list(CASES)), draw.randrange(99)
        pairs.append((f"{case} {n} {noun}s.", f"{n} {NOUNS[noun]}ler{CASES[case]}."))
    return pairs


def run_in_process(patch):
    """Returns a list that gains the name of each command as it runs."""
    names = []

    def launch(command, folder, env):
        names.append(command.name)
        with pytest.MonkeyPatch.context() as during:
            during.chdir(folder.root)
            during.setattr(sys, "argv", ["", "-config", f"{command.name}.yaml", *command.arguments])
            importlib.import_module(f"onmt.bin.{command.program}").main()
        return SimpleNamespace(poll=lambda: 0, communicate=lambda: None, returncode=0)

    patch.setattr(jobs, "launch", launch)
    return names
