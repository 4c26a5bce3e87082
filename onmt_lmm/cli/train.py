"""`onmt_lmm train`: from a corpus to a model, in one command."""

from __future__ import annotations

import argparse
import shlex
import time
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from onmt_lmm.cli import prepare
from onmt_lmm.cli.options import (
    add_flag,
    add_languages,
    check_files,
    count,
    folder,
    languages,
    mapping,
    path,
    positive,
)
from onmt_lmm.cli.parsing import CommandParser
from onmt_lmm.compare.scheduler import Machine
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.terminal import as_text
from onmt_lmm.recipe.request import Limit, Request

_TESTS = {"test": "-data", "mix-test": "-mix"}


def add_options(parser: argparse.ArgumentParser) -> None:
    add, paths = partial(add_flag, parser), {"nargs": "+", "type": path, "default": []}
    add("data", "a data folder, or any corpora that prepare reads", required=True, **paths)
    add_languages(parser)
    add("out", "the run's folder: new, or one to go on with", type=folder, required=True)
    add("minutes", "the whole run's time, from which size and steps follow", type=positive)
    add("steps", "train for this many steps, unless -minutes ends it first", type=count)
    add("dry_run", "measure this machine, and print the plan and the time", action="store_true")
    add("mono", "text in the target language alone, to back-translate", **paths)
    add("from", "a model to fine-tune on -data", type=path, dest="base", metavar="MODEL")
    add("mix", "the old data of that model, so that it keeps what it knew", **paths)
    add("columns", "of a table: the source's and the target's, as in prepare", nargs="+")
    add("device", "(a GPU if there is one)", choices=["cpu", "cuda"])
    add("train_options", "of onmt_train, over the recipe's: {OPTION: VALUE, ...}", type=mapping)


def run(options: argparse.Namespace) -> None:
    began = time.monotonic()
    request = Request(
        data=options.data,
        languages=languages(options),
        out=options.out,
        limit=Limit(options.minutes, options.steps),
        mono=options.mono,
        base=options.base,
        mix=options.mix,
        train_options=options.train_options or {},
        dry_run=options.dry_run,
        announce=partial(print, flush=True),
    )
    check_files(options, request.inputs, [])
    # These take seconds to import, which count in the budget.
    from onmt_lmm.recipe.run import MODEL, train
    from onmt_lmm.recipe.scoring import headline

    machine = Machine.find(gpus=0 if options.device == "cpu" else None, jobs=1)
    if options.device == "cuda" and not machine.gpus:
        raise InputError("-device is cuda, but torch finds no GPU")
    scores = train(request, machine, partial(_prepare, options), began)
    for name, evaluation in scores.items():
        print(f"On {evaluation.sentences:,} held-out pairs of {_TESTS[name]}\n")
        print(as_text(headline(evaluation)), end="\n\n")
    if scores:
        model = shlex.quote(str(request.out / MODEL))
        print(f"Translate with it:\n\n    onmt_translate -model {model} -src FILE -output FILE")


def _prepare(options: argparse.Namespace, paths: Sequence[Path], out: Path) -> Collection[str]:
    """Runs `prepare` with its defaults, and returns the splits that it drew."""
    prepare.add_options(parser := CommandParser("onmt_lmm prepare", ""))
    own = parser.parse(["-src_lang=", "-tgt_lang=", "-out=."])
    shared = {name: getattr(options, name) for name in ("src_lang", "tgt_lang", "columns")}
    release = next((each for each in paths if any(each.glob("**/train.tags.*"))), None)
    corpora = [each for each in paths if each != release]
    vars(own).update(shared, corpus=corpora, iwslt=release, out=out)
    return prepare.make_folder(own).drawn.keys()
