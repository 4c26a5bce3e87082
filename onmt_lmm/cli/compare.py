"""`onmt_lmm compare`: train several systems on one corpus, on equal terms, and report."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from onmt_lmm.cli.options import (
    add_flag,
    add_languages,
    count,
    folder,
    languages,
    mapping,
    path,
    positive,
    probability,
)
from onmt_lmm.compare.comparison import compare
from onmt_lmm.compare.folder import refuse_inputs_inside
from onmt_lmm.compare.jobs import Machine
from onmt_lmm.compare.runs import LENGTH_PENALTIES
from onmt_lmm.compare.settings import Data, Decoding, Settings, System, Training
from onmt_lmm.compare.systems import (
    KINDS,
    SOURCES,
    bpe_variants,
    check_name,
    check_shared,
    variant,
    with_source,
)
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.analysers import CHOICES, load_analyser
from onmt_lmm.evaluation.terminal import as_text

_SIZES = {
    "merges": (count, "BPE merges for each language, or for both with -joint_vocab"),
    "width": (count, "of BPE's embeddings and layers"),
    "batch_size": (count, "in sentences"),
    "epochs": (positive, "passes over the training data"),
    "steps": (count, "of training; overrides -epochs"),
    "dropout": (probability, "for every system"),
    "learning_rate": (positive, "Adam's, at the start"),
    "dev_size": (count, "use at most this many dev sentences"),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, group := parser.add_argument_group("Data"))
    add("data", "a folder of train, dev and test .<language> files", type=path, required=True)
    add_languages(group)
    add("out", "the comparison's folder: new, or one to go on with", type=folder, required=True)
    add("tests", "further test sets, each NAME=PATH without .<language>", nargs="+", default=[])
    add("references", "further references, each NAME=FILE for a test set", nargs="+", default=[])
    add("max_words", "leave out longer training sentences (100)", type=count, default=100)
    add("overwrite", "discard models whose data or settings have changed", action="store_true")

    add = partial(add_flag, parser.add_argument_group("Systems"))
    usual = ["bpe", "char", "hierarchical", "lmm"]
    add("systems", f"({' '.join(usual)})", nargs="*", choices=list(KINDS), default=usual)
    add("variants", "more: {NAME: {system: lmm, OPTION: VALUE}, ...}", type=mapping, default={})
    add("sources", "also try each system with these", nargs="+", choices=list(SOURCES), default=[])
    add("bpe_sweep", "also try these numbers of target merges", nargs="+", type=count, default=[])
    add("bpe_dropout", "also try BPE-dropout on the target, at this rate", type=probability)
    add("seeds", "train each system this many times (1)", type=count, default=1)

    add = partial(add_flag, parser.add_argument_group("Sizes, by default from the data"))
    for name, (convert, summary) in _SIZES.items():
        add(name, summary, type=convert)
    add("same_width", "give all systems -width, not equal parameter counts", action="store_true")
    add("joint_vocab", "one BPE for both languages, with tied embeddings", action="store_true")

    group = parser.add_argument_group("Training and translating")
    add = partial(add_flag, group)
    for name, summary, choices in (
        ("lmm_preset", "of every GRU system", ["default", "paper"]),
        ("schedule", "of the learning rate", ["linear", "plateau"]),
        ("best_checkpoint", "what chooses it on dev", ["chrf", "ppl"]),
    ):
        add(name, f"{summary} ({choices[0]})", choices=choices, default=choices[0])
    add("train_options", "of onmt_train, for all: {OPTION: VALUE, ...}", type=mapping, default={})
    add("beam_size", "(5)", type=count, default=5)
    every = list(LENGTH_PENALTIES)
    add("length_penalties", "to choose from on dev (all)", nargs="+", choices=every, default=every)
    add("analyser", f"for t-BLEU, one of {CHOICES}")

    add = partial(add_flag, parser.add_argument_group("Machine"))
    add("gpus", "how many to use (all)", type=lambda text: 0 if text == "0" else count(text))
    add("jobs", "how many runs go side by side (one a GPU, or else one a core)", type=count)


def run(options: argparse.Namespace) -> None:
    refuse_inputs_inside(options.out, map(Path, options.config))
    results = compare(_settings(options), Machine.find(options.gpus, options.jobs))
    for test in results.tests:
        print(f"{test.name}\n\n{as_text(test.evaluation)}\n")
    if results.overlap and results.overlap.trained_on:
        print(results.overlap.note)
    print(f"The report and results.json are in {options.out}")


def _settings(options: argparse.Namespace) -> Settings:
    if options.width and options.width % 4:
        raise InputError(f"-width is {options.width}, which is no multiple of 4")
    tests = _tests(options)
    return Settings(
        out=options.out,
        data=Data(
            options.data / "train",
            options.data / "dev",
            tests,
            languages(options),
            options.max_words,
            _references(options.references, tests),
        ),
        systems=_systems(options),
        seeds=options.seeds,
        training=Training(
            {name: value for name in _SIZES if (value := getattr(options, name)) is not None},
            options.same_width,
            options.joint_vocab,
            options.lmm_preset,
            options.schedule,
            options.best_checkpoint,
            check_shared(options.train_options),
        ),
        decoding=Decoding(options.beam_size, options.length_penalties),
        analyser=load_analyser(options.analyser) if options.analyser else None,
        overwrite=options.overwrite,
    )


def _tests(options: argparse.Namespace) -> dict[str, Path]:
    tests = [("test", options.data / "test")]
    for given in options.tests:
        name, _, prefix = given.partition("=")
        if not prefix:
            raise InputError(f"-tests takes NAME=PATH, such as news=ntrex/test, not {given}")
        tests.append((check_name(name), path(prefix)))
    _check_distinct((name for name, _ in tests), "test sets")
    return dict(tests)


def _references(given: Iterable[str], tests: Iterable[str]) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {name: [] for name in tests}
    for each in given:
        name, _, file = each.partition("=")
        if not file or name not in files:
            raise InputError(
                f"-references takes NAME=FILE, where NAME is {' or '.join(files)}, not {each}"
            )
        files[name].append(path(file))
    return files


def _systems(options: argparse.Namespace) -> list[System]:
    systems = [
        *(System(kind, kind, {}) for kind in options.systems),
        *(with_source(kind, source) for kind in options.systems for source in options.sources),
        *bpe_variants(options.bpe_sweep, options.bpe_dropout),
        *(variant(name, definition) for name, definition in options.variants.items()),
    ]
    if not systems:
        raise InputError("-systems and -variants name no system")
    _check_distinct((system.name for system in systems), "systems")
    return systems


def _check_distinct(names: Iterable[str], what: str) -> None:
    seen = set()
    for name in map(str.lower, names):  # some file systems tell no case
        if name in seen:
            raise InputError(f"two {what} are named {name}")
        seen.add(name)
