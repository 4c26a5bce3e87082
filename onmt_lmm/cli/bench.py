"""`onmt_lmm bench`: time trained models against each other."""

import argparse
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from onmt_lmm.bench import stand_in
from onmt_lmm.bench.rounds import BenchCase, BenchSetup, run_rounds
from onmt_lmm.bench.scaling import lengthened, scaled
from onmt_lmm.bench.timings import COUNTS_LEGEND, LEGEND, counts_table, timing_table
from onmt_lmm.cli.compare import named_path
from onmt_lmm.cli.options import add_flag, check_files, count, languages, path
from onmt_lmm.compare.scheduler import visible_gpus
from onmt_lmm.corpora.bitext import Bitext, data_file, read_bitext
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.terminal import table_lines
from onmt_lmm.hosts.opennmt import converted, workloads
from onmt_lmm.text.files import scratch_path

_PARTS = ["training", "translation", "scaling", "length"]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, parser)
    add("comparison", "a folder of compare: its systems, and its sentences", type=path)
    add("systems", "which of those, the one to compare with the rest first", nargs="+")
    add("models", "checkpoints trained in this folder, each NAME=PATH", nargs="+", type=named_path)
    add("data", "a folder of train and dev .<language> files", type=path)
    add("src_lang", "the source language, as the files' names end")
    add("tgt_lang", "the target language")
    add("parts", "(training translation)", nargs="+", choices=_PARTS, default=_PARTS[:2])
    add("pairs", "to train on in a round (1920)", type=count, default=1920)
    add("sentences", "to translate in a round (600)", type=count, default=600)
    add("rounds", "(3)", type=count, default=3)
    add("beam_size", "(5)", type=count, default=5)
    add("batch_size", "in translation (each system's own in onmt_translate)", type=count)
    add("threads", "(torch's default)", type=count, default=torch.get_num_threads())
    add("gpu", "the GPU to use (none)", type=int, default=-1)
    add("fp16", "mixed precision in training and half in translation", action="store_true")
    add(
        "int8", "also translate in int8, with the first system and CTranslate2", action="store_true"
    )
    add("ctranslate2", "also translate with this system, a stock Transformer, in CTranslate2")
    add("cpu_time", "count CPU time, for a machine that has other work", action="store_true")
    add("stand_in", "only count a GPU's launches and waits, with no GPU", action="store_true")
    add("no_graphs", "train without CUDA graphs", action="store_true")


def run(options: argparse.Namespace) -> None:
    if sys.platform == "win32":
        raise InputError("bench runs on Linux and macOS only. On Windows, use WSL.")
    if options.gpu >= len(visible_gpus()):
        raise InputError(f"there is no GPU {options.gpu}")
    if options.fp16 and options.gpu < 0 and not options.stand_in:
        raise InputError("-fp16 needs -gpu or -stand_in")
    timed = options.gpu >= 0 or options.int8 or options.cpu_time or options.ctranslate2
    if options.stand_in and timed:
        raise InputError("-stand_in cannot be used with -gpu, -int8, -cpu_time or -ctranslate2")
    if options.gpu >= 0 and (options.int8 or options.cpu_time):
        raise InputError("-int8 and -cpu_time cannot be used with -gpu")
    train, dev = _text(options)
    trained = _cases(options, train.sample(options.pairs))
    check_files(options, [case.model for case in trained], [])
    if options.ctranslate2 not in (None, *(case.name for case in trained)):
        raise InputError(f"-ctranslate2 {options.ctranslate2} is none of the systems")
    device = {"threads": options.threads, "gpu": options.gpu, "fp16": options.fp16}
    setup = BenchSetup(
        options.rounds, language=options.tgt_lang, cpu_time=options.cpu_time, **device
    )
    if options.stand_in:
        setup = replace(setup, gpu=0, stand_in=stand_in.build(Path(scratch_path(""))))
    table = counts_table if options.stand_in else timing_table
    search = {name: size for name in ("beam_size", "batch_size") if (size := vars(options)[name])}
    for part in options.parts:
        if part in ("translation", "length"):
            sentences = dev.sample(options.sentences)
            cases = [replace(case, text=sentences, options=search) for case in trained]
            cases = lengthened(cases[0]) if part == "length" else _with_variants(cases, options)
            timings = run_rounds(workloads.translation, cases, setup)
        else:
            cases = trained if part == "training" else scaled(trained[0], train)
            graphs = {"cuda_graphs": not options.no_graphs}
            cases = [replace(case, options={**case.options, **graphs}) for case in cases]
            timings = run_rounds(workloads.training, cases, setup)
        title = f"{part.capitalize()}, {len(cases[0].text):,} sentences ({setup})"
        print("\n".join(table_lines(table(title, timings))), flush=True)
    print(COUNTS_LEGEND if options.stand_in else LEGEND)


def _with_variants(cases: list[BenchCase], options: argparse.Namespace) -> list[BenchCase]:
    mark = [
        replace(case, name="ctranslate2", loop=converted.translation)
        for case in cases
        if case.name == options.ctranslate2
    ]
    quantised = [
        replace(case, name=f"{case.name} int8", options={**case.options, "precision": "int8"})
        for case in (cases[0], *mark)
        if options.int8
    ]
    return cases + mark + quantised


def _cases(options: argparse.Namespace, text: Bitext) -> list[BenchCase]:
    cases = []
    if folder := options.comparison:
        found = {p.parts[-3]: p for p in sorted(folder.glob("runs/*/seed1/model_best.pt"))}
        for name in options.systems or sorted(found, key=lambda name: name != "lmm"):
            if name not in found:
                raise InputError(f"{folder} has no trained system {name}")
            cases.append(BenchCase(name, found[name], folder, text))
    elif options.systems:
        raise InputError("-systems needs -comparison")
    for name, model in options.models or ():
        if not model.is_file():
            raise InputError(f"{name}: {model}: no such file")
        cases.append(BenchCase(name, model, Path.cwd(), text))
    if not cases:
        raise InputError("give -models, or a -comparison with trained systems")
    return cases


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
    check_files(options, [data_file(each, side) for each in (train, dev) for side in sides], [])
    return read_bitext(train, sides), read_bitext(dev, sides)
