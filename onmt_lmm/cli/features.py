"""`onmt_lmm features`: an LMM's features for a parallel text, and what they carry."""

from __future__ import annotations

import argparse
import logging
from functools import partial

from onmt_lmm.api import load
from onmt_lmm.cli.options import add_flag, add_model, check_files, folder, path
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.analysers import CHOICES, load_analyser
from onmt_lmm.evaluation.conllu import Treebank
from onmt_lmm.evaluation.terminal import table_lines
from onmt_lmm.study.export import FILES, write_study
from onmt_lmm.study.findings import study
from onmt_lmm.text.files import read_lines

log = logging.getLogger(__name__)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, parser)
    add_model(parser)
    add("src", "the sources; by default the # text_<src_lang> comments of -conllu", type=path)
    add("tgt", "their translations; by default the # text comments of -conllu", type=path)
    add("conllu", "an analysis of the translations, for the probes and transplants", type=path)
    add("src_lang", "the source language in -conllu's comments (en)", default="en")
    add("analyser", f"lemmas for the transplants, from one of {CHOICES}")
    add("out", "the folder for features.tsv, .json and .html", type=folder, required=True)


def run(options: argparse.Namespace) -> None:
    inputs = [options.model, options.src, options.tgt, options.conllu]
    check_files(options, inputs, [options.out / name for name in FILES])
    treebank = options.conllu and Treebank(options.conllu)
    sources = _side(options, treebank, "src", f"text_{options.src_lang}")
    targets = _side(options, treebank, "tgt", "text")
    source_file, target_file = (options.src or options.conllu), (options.tgt or options.conllu)
    if len(sources) != len(targets):
        raise InputError(
            f"{source_file} has {len(sources)} sources and {target_file} {len(targets)} targets"
        )
    parsed = treebank.align(targets, target_file) if treebank else None
    analyser = options.analyser and load_analyser(options.analyser)
    model = load(options.model, options.device)
    options.out.mkdir(parents=True, exist_ok=True)
    found = study(model, sources, targets, parsed, analyser)
    write_study(found, options.out, model)
    print("\n".join(line for table in found.tables() for line in (*table_lines(table), "")))
    if found.figures.transplants is None:
        log.info("Transplant accuracy needs lemmas: add -analyser or -conllu.")


def _side(
    options: argparse.Namespace, treebank: Treebank | None, flag: str, comment: str
) -> list[str]:
    if file := getattr(options, flag):
        return list(read_lines(file))
    if treebank and (found := treebank.comments(comment)):
        return found
    raise InputError(f"give -{flag}, or a -conllu file with '# {comment} =' comments")
