"""`onmt_lmm evaluate`: score any systems' translations against a reference."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from onmt_lmm.cli.options import add_flag
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.analysers import CHOICES, Analyser, load_analyser
from onmt_lmm.evaluation.conllu import conllu_analyser
from onmt_lmm.evaluation.records import SentenceScore
from onmt_lmm.evaluation.suite import (
    RESAMPLES,
    Run,
    System,
    count_words,
    evaluate,
    score_references,
)
from onmt_lmm.evaluation.terminal import as_text
from onmt_lmm.text.files import read_lines, read_parallel


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, parser)
    add("ref", "the reference translation, one sentence a line", required=True)
    add("hyp", "each system's output; the first is the baseline", nargs="+", required=True)
    add("names", "a name for each -hyp; one name for several seeds of a system", nargs="+")
    add("src", "the source, for the measures of numbers and names, and for -model")
    add("train_tgt", "the training targets, for the measures of rare words", nargs="+")
    add("model", "a checkpoint for each -hyp, or 'none', for perplexity", nargs="+")
    add("device", "where the models run, such as cpu or cuda:0", default="cpu")
    add("analyser", f"for t-BLEU, one of {CHOICES}")
    add("conllu", "for t-BLEU, the analysis of -ref and then of each -hyp", nargs="+")
    add("resamples", "of the bootstrap", type=int, default=RESAMPLES)
    add("json", "also write the results to this file; '-' prints them in place of the tables")


def run(options: argparse.Namespace) -> None:
    _check(options)
    sources = [options.src] if options.src else []
    paths = [options.ref, *options.hyp, *sources]
    rows = list(read_parallel(*paths))
    if not any(row[0] for row in rows):
        raise InputError(f"{options.ref} has no text")
    texts = dict(zip(paths, zip(*rows)))
    reference = texts[options.ref]
    frequencies = None
    if options.train_tgt:
        frequencies = count_words(line for path in options.train_tgt for line in read_lines(path))
        if not frequencies:
            raise InputError(f"no words in {', '.join(options.train_tgt)}")
    analyser = _analyser(options)

    runs: dict[str, list[Run]] = {}
    models = options.model or ["none"] * len(options.hyp)
    for path, name, model in zip(options.hyp, options.names or _names(options.hyp), models):
        scores = None
        if model != "none":
            scores = _scores(model, options.device, texts[options.src], reference)
        runs.setdefault(name, []).append(Run(texts[path], scores))
    evaluation = evaluate(
        reference,
        [System(*named) for named in runs.items()],
        source=texts.get(options.src),
        frequencies=frequencies,
        analyser=analyser,
        resamples=options.resamples,
    )

    document = json.dumps(evaluation.to_json(), indent=1)
    print(document if options.json == "-" else as_text(evaluation))
    if options.json and options.json != "-":
        Path(options.json).write_text(document + "\n", encoding="utf-8")


def _check(options: argparse.Namespace) -> None:
    systems = len(options.hyp)
    for flag, given, wanted, which in (
        ("names", options.names, systems, "each -hyp"),
        ("model", options.model, systems, "each -hyp ('none' where there is no checkpoint)"),
        ("conllu", options.conllu, systems + 1, "-ref and one for each -hyp"),
    ):
        if given and len(given) != wanted:
            raise InputError(f"-{flag} takes one for {which}: {wanted}, not {len(given)}")
    if options.model and not options.src:
        raise InputError("-model needs -src")
    if options.analyser and options.conllu:
        raise InputError("give -analyser or -conllu, not both")


def _names(paths: Sequence[str]) -> list[str]:
    """The paths, numbered where one repeats: only -names makes files seeds of one system."""
    return [f"{p} ({n + 1})" if p in paths[:n] else p for n, p in enumerate(paths)]


def _analyser(options: argparse.Namespace) -> Analyser | None:
    if options.conllu:
        return conllu_analyser([options.ref, *options.hyp], options.conllu)
    return load_analyser(options.analyser) if options.analyser else None


def _scores(
    checkpoint: str, device: str, source: Sequence[str], reference: Sequence[str]
) -> list[SentenceScore | None]:
    from onmt_lmm.api import load  # brings in torch, which nothing else here needs

    return score_references(load(checkpoint, device), source, reference)
