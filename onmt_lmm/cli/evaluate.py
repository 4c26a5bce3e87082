"""`onmt_lmm evaluate`: score any systems' translations against a reference."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from functools import partial
from itertools import product

from onmt_lmm.cli.options import add_flag, check_files
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.analysers import CHOICES, Analyser, load_analyser
from onmt_lmm.evaluation.conllu import conllu_analyser
from onmt_lmm.evaluation.metrics.outside import read_sentence_scores
from onmt_lmm.evaluation.records import Run, SentenceScore, System
from onmt_lmm.evaluation.suite import RESAMPLES, count_words, evaluate, score_references
from onmt_lmm.evaluation.terminal import as_text
from onmt_lmm.log import progress
from onmt_lmm.text.files import LONGEST_SENTENCE, read_lines, read_parallel, write_text


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, parser)
    add("ref", "one or more reference translations, a sentence a line", nargs="+", required=True)
    add("tgt_lang", "the target language, which chooses BLEU's tokeniser; by default its script")
    add("hyp", "each system's output; the first is the baseline", nargs="+", required=True)
    add("names", "a name for each -hyp; one name for several seeds of a system", nargs="+")
    add("src", "the source, for the measures of numbers and names, and for -model")
    add("train_tgt", "the training targets, for the measures of rare words", nargs="+")
    add("model", "a checkpoint for each -hyp, or 'none', for perplexity", nargs="+")
    add("device", "where the models run, such as cpu or cuda:0", default="cpu")
    add("analyser", f"for t-BLEU, one of {CHOICES}")
    add("conllu", "for t-BLEU, the analysis of each -ref and then of each -hyp", nargs="+")
    add("scores", "an outside metric's sentence scores: a file for each -hyp, or 'none'", nargs="+")
    add("metrics", "its name; for several, -scores has each one's files in turn", nargs="+")
    add("lower_is_better", "those of -metrics that count errors", nargs="+", default=[])
    add("no_ter", "leave out TER, which is slow on paragraphs", action="store_true")
    add("resamples", "of the bootstrap", type=int, default=RESAMPLES)
    add("json", "also write the results to this file; '-' prints them in place of the tables")


def run(options: argparse.Namespace) -> None:
    _check(options)
    texts = _read(options)
    frequencies = None
    if options.train_tgt:
        training = (line for path in options.train_tgt for line in read_lines(path))
        frequencies = count_words(progress(training, "Counting words", "lines"))
        if not frequencies:
            raise InputError(f"no words in {', '.join(options.train_tgt)}")
    analyser = _analyser(options, texts)

    runs: dict[str, list[Run]] = {}
    models = options.model or ["none"] * len(options.hyp)
    names = options.names or _names(options.hyp)
    outside = _outside(options, len(texts[options.ref[0]]))
    for path, name, model, given in zip(options.hyp, names, models, outside):
        scores = None
        if model != "none":
            scores = _scores(model, options.device, texts[options.src], texts[options.ref[0]])
        runs.setdefault(name, []).append(Run(texts[path], scores, given))
    evaluation = evaluate(
        [texts[path] for path in options.ref],
        [System(*named) for named in runs.items()],
        language=options.tgt_lang,
        source=texts.get(options.src),
        frequencies=frequencies,
        analyser=analyser,
        resamples=options.resamples,
        ter=not options.no_ter,
        lower_is_better=options.lower_is_better,
    )

    document = json.dumps(evaluation.to_json(), indent=1)
    try:
        if options.json:
            write_text(options.json, document + "\n")
    finally:  # The tables are printed even if the file cannot be written.
        if options.json not in ("-", "/dev/stdout"):
            print(as_text(evaluation))


def _check(options: argparse.Namespace) -> None:
    systems, metrics = len(options.hyp), options.metrics or []
    if bool(metrics) != bool(options.scores) or len(set(metrics)) < len(metrics):
        raise InputError("-scores and -metrics go together, with one name for each metric")
    for flag, given, wanted, which in (
        ("names", options.names, systems, "each -hyp"),
        ("model", options.model, systems, "each -hyp ('none' where there is no checkpoint)"),
        ("scores", options.scores, systems * len(metrics), "each -hyp and each of -metrics"),
        ("conllu", options.conllu, len(options.ref) + systems, "each -ref and one for each -hyp"),
    ):
        if given and len(given) != wanted:
            raise InputError(f"-{flag} takes one for {which}: {wanted}, not {len(given)}")
    listed = (options.ref, options.hyp, options.train_tgt, options.model, options.conllu)
    inputs = [path for paths in (*listed, options.scores) for path in paths or ()]
    tagger = (options.analyser or "").partition("morphodita:")[2]
    check_files(options, [*inputs, options.src, tagger], [options.json])
    if options.model and not options.src:
        raise InputError("-model needs -src")
    if options.analyser and options.conllu:
        raise InputError("give -analyser or -conllu, not both")


def _names(paths: Sequence[str]) -> list[str]:
    """Names systems by their paths. A repeated path gets a number, or it would count as a seed."""
    return [f"{p} ({n + 1})" if p in paths[:n] else p for n, p in enumerate(paths)]


def _read(options: argparse.Namespace) -> dict[str, list[str]]:
    """The lines of each file, by its path. A file is read once, so that it may be a pipe."""
    paths = dict.fromkeys(filter(None, [*options.ref, *options.hyp, options.src]))
    texts: dict[str, list[str]] = {path: [] for path in paths}
    for number, row in enumerate(read_parallel(*paths), 1):
        for path, line in zip(paths, row):
            if len(line) > LONGEST_SENTENCE:
                fault = f"more than {LONGEST_SENTENCE:,} characters"
                raise InputError(f"{path}, line {number}: it has {fault}.")
            texts[path].append(line)
    for path in options.ref:
        if not any(texts[path]):
            raise InputError(f"{path} has no text")
    return texts


def _outside(options: argparse.Namespace, sentences: int) -> list[dict[str, list[float]]]:
    """Returns each -hyp's sentence scores, by metric."""
    found: list[dict[str, list[float]]] = [{} for _ in options.hyp]
    places = product(options.metrics or (), zip(options.hyp, found))
    for (metric, (hypothesis_path, own)), path in zip(places, options.scores or ()):
        if path != "none":
            own[metric] = read_sentence_scores(path, sentences, hypothesis_path)
    return found


def _analyser(options: argparse.Namespace, texts: dict[str, list[str]]) -> Analyser | None:
    if options.conllu:
        analysed = [(path, texts[path]) for path in (*options.ref, *options.hyp)]
        return conllu_analyser(analysed, options.conllu)
    return load_analyser(options.analyser) if options.analyser else None


def _scores(
    checkpoint: str, device: str, source: Sequence[str], reference: Sequence[str]
) -> list[SentenceScore | None]:
    from onmt_lmm.api import load  # This imports torch, which nothing else here needs.

    return score_references(load(checkpoint, device), source, reference)
