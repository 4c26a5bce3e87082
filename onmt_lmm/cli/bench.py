"""`onmt_lmm bench`: time trained models against each other."""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path

import torch

from onmt_lmm.bench.rounds import Conditions, Entrant, race
from onmt_lmm.bench.scaling import scaled
from onmt_lmm.bench.table import LEGEND, table
from onmt_lmm.cli.options import add_flag, count, languages, path
from onmt_lmm.compare.jobs import visible_gpus
from onmt_lmm.corpora.bitext import Bitext, read_bitext
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.terminal import table_lines
from onmt_lmm.host import workloads

_PARTS = ["training", "translation", "scaling"]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, parser)
    add("comparison", "a folder of compare: its systems, and its sentences", type=path)
    add("systems", "which of those, the one to compare with the rest first", nargs="+")
    add("models", "checkpoints that were trained in this folder, each NAME=PATH", nargs="+")
    add("data", "a folder of train and dev .<language> files", type=path)
    add("src_lang", "the source language, as the files' names end")
    add("tgt_lang", "the target language")
    add("parts", "(training translation)", nargs="+", choices=_PARTS, default=_PARTS[:2])
    add("pairs", "to train on in a round (1920)", type=count, default=1920)
    add("sentences", "to translate in a round (600)", type=count, default=600)
    add("rounds", "(3)", type=count, default=3)
    add("beam_size", "(5)", type=count, default=5)
    add("batch_size", "in translation (30, as in onmt_translate)", type=count, default=30)
    add("threads", "(torch's default)", type=count, default=torch.get_num_threads())
    add("gpu", "the GPU to use (none)", type=int, default=-1)
    add("fp16", "mixed precision in training and half in translation", action="store_true")


def run(options: argparse.Namespace) -> None:
    if sys.platform == "win32":
        raise InputError("bench runs on Linux and macOS only. On Windows, use WSL.")
    if options.gpu >= len(visible_gpus()):
        raise InputError(f"there is no GPU {options.gpu}")
    if options.fp16 and options.gpu < 0:
        raise InputError("-fp16 needs -gpu")
    models, (train, dev) = _models(options), _text(options)
    conditions = Conditions(
        options.rounds, options.threads, options.gpu, options.fp16, options.tgt_lang
    )
    search = {"beam_size": options.beam_size, "batch_size": options.batch_size}
    pairs, sentences = train.sample(options.pairs), dev.sample(options.sentences)
    trained = [Entrant(*model, pairs) for model in models]
    for part in options.parts:
        if part == "translation":
            entrants = [Entrant(*model, sentences, search) for model in models]
            results = race(workloads.translation, entrants, conditions)
        else:
            entrants = trained if part == "training" else scaled(trained[0], train)
            results = race(workloads.training, entrants, conditions)
        title = f"{part.capitalize()}, {len(entrants[0].text):,} sentences ({conditions})"
        print("\n".join(table_lines(table(title, results))), flush=True)
    print(LEGEND)


def _models(options: argparse.Namespace) -> list[tuple[str, Path, Path]]:
    """Each one's name, its checkpoint and the folder that it was trained in."""
    models = []
    if folder := options.comparison:
        found = {p.parts[-3]: p for p in sorted(folder.glob("runs/*/seed1/model_best.pt"))}
        for name in options.systems or sorted(found, key=lambda name: name != "lmm"):
            if name not in found:
                raise InputError(f"{folder} has no trained system {name}")
            models.append((name, found[name], folder))
    elif options.systems:
        raise InputError("-systems needs -comparison")
    for given in options.models or ():
        name, _, checkpoint = given.partition("=")
        if not checkpoint:
            raise InputError(f"-models takes NAME=PATH, such as lmm=run/model.pt, not {given}")
        models.append((name, path(checkpoint), Path.cwd()))
    if not models:
        raise InputError("give -models, or a -comparison with trained systems")
    return models


def _text(options: argparse.Namespace) -> tuple[Bitext, Bitext]:
    if options.data and options.src_lang and options.tgt_lang:
        train, dev, sides = options.data / "train", options.data / "dev", languages(options)
    elif options.comparison and not options.data:
        data, sides = options.comparison / "data", ("src", "tgt")
        devs = data.glob("dev-*.src")
        train = data / "train"
        dev = max(devs, key=lambda file: file.stat().st_size, default=data / "dev").with_suffix("")
    else:
        raise InputError("give -data with -src_lang and -tgt_lang, or -comparison")
    return read_bitext(train, sides), read_bitext(dev, sides)
