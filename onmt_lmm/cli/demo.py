"""`onmt_lmm demo`: see an LMM translate and inflect, with no data of your own."""

from __future__ import annotations

import argparse
import shlex
from functools import partial

from onmt_lmm.api import load
from onmt_lmm.cli.options import add_flag, count, folder
from onmt_lmm.demo import grammar, showing
from onmt_lmm.demo.training import CONFIG, MODEL, train
from onmt_lmm.evaluation.terminal import table_lines

_OPENING = """\
Training an LMM and a BPE model with onmt_train, on {pairs:,} synthetic English-Turkish pairs.
A tenth of the grammar's word forms are kept out of them. This takes a few minutes.
"""
_CLOSING = """\
The report is {report}, and the LMM's config for onmt_train is {config}. Try:

    onmt_lmm inflect -model {model} -sentence "We waited in the garden."

On your own data, add one flag to your OpenNMT-py config:

    onmt_build_vocab -config my.yaml -n_sample -1
    onmt_train -config my.yaml -decoder_type lmm
    onmt_translate -model run/model_step_5000.pt -src test.en -output test.tr

With no config, compare it with the baselines on a folder of train, dev and test .en and .tr files:

    onmt_lmm compare -data my-corpus -src_lang en -tgt_lang tr -out my-comparison"""


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, parser)
    add("out", "the folder for the models and the report (demo)", type=folder, default="demo")
    add("seed", "of the synthetic corpus (1)", type=count, default=1)
    add("steps", "of training (1500)", type=count, default=1500)
    add("overwrite", "discard models of another seed or number of steps", action="store_true")


def run(options: argparse.Namespace) -> None:
    out, corpus = options.out, grammar.corpus(options.seed)
    print(_OPENING.format(pairs=len(corpus["train"])), flush=True)
    (test,) = train(corpus, out, options.steps, options.overwrite).tests
    seen = showing.forms(corpus["train"].targets)
    inflections = showing.inflections(load(out / MODEL), seen)
    for table in (showing.examples(test, seen), showing.scores(test, seen), *inflections):
        print("", *table_lines(table), sep="\n")
    model = shlex.quote(str(out / MODEL))
    print("\n" + _CLOSING.format(report=out / "report.html", config=out / CONFIG, model=model))
