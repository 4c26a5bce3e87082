"""`onmt_lmm features`: an LMM's features for a parallel text, and what they carry."""

from __future__ import annotations

import argparse
from functools import partial

from onmt_lmm.api import load
from onmt_lmm.cli.options import add_flag, add_model, path
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.analysers import CHOICES, load_analyser
from onmt_lmm.evaluation.conllu import comments, parsed_lines
from onmt_lmm.evaluation.terminal import table_lines
from onmt_lmm.experiment.features.files import write_study
from onmt_lmm.experiment.features.study import study
from onmt_lmm.text.files import read_lines


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, parser)
    add_model(parser)
    add("src", "the sources; by default the # text_<src_lang> comments of -conllu", type=path)
    add("tgt", "their translations; by default the # text comments of -conllu", type=path)
    add("conllu", "an analysis of the translations, for the probes and transplants", type=path)
    add("src_lang", "the source language in -conllu's comments (en)", default="en")
    add("analyser", f"lemmas for the transplants, from one of {CHOICES}")
    add("out", "the folder for features.tsv, .json and .html", type=path, required=True)


def run(options: argparse.Namespace) -> None:
    sources = _side(options, "src", f"text_{options.src_lang}")
    targets = _side(options, "tgt", "text")
    source_file, target_file = (options.src or options.conllu), (options.tgt or options.conllu)
    if len(sources) != len(targets):
        raise InputError(
            f"{source_file} has {len(sources)} sources and {target_file} {len(targets)} targets"
        )
    treebank = options.conllu and parsed_lines(targets, target_file, options.conllu)
    analyser = options.analyser and load_analyser(options.analyser)
    found = study(load(options.model, options.device), sources, targets, treebank, analyser)
    write_study(found, options.out)
    print("\n".join(line for table in found.tables() for line in (*table_lines(table), "")))
    if found.transplants is None:
        print("Transplant accuracy needs lemmas: add -analyser or -conllu.")


def _side(options: argparse.Namespace, flag: str, comment: str) -> list[str]:
    if file := getattr(options, flag):
        return list(read_lines(file))
    if options.conllu and (found := comments(options.conllu, comment)):
        return found
    raise InputError(f"give -{flag}, or a -conllu file with '# {comment} =' comments")
