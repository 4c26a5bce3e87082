"""`onmt_lmm demo`: see an LMM translate and inflect, with no data of your own."""

import argparse
import shlex
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from onmt_lmm.api import load
from onmt_lmm.cli.options import add_flag, count, folder
from onmt_lmm.compare.comparison import compare
from onmt_lmm.compare.experiment import Experiment
from onmt_lmm.compare.scheduler import Machine
from onmt_lmm.demo import grammar, showcase
from onmt_lmm.evaluation.terminal import table_lines

_LANGUAGES = ("synthetic-en", "synthetic-tr")  # The report's title shows them.
_SIZES = {"width": 96, "batch_size": 32, "merges": 400, "dropout": 0.1, "learning_rate": 0.003}
_OPENING = """\
Training an LMM and a BPE model with onmt_train, on {pairs:,} synthetic English-Turkish pairs.
The test needs forms, stems, names and numbers that those lack. This takes a few minutes.
"""
_CLOSING = """\
The report is {out}/report.html, and the LMM's config for onmt_train is {run}/train.yaml. Try:

    onmt_lmm inflect -model {model} -sentence "We waited in the garden."

On your own data, add one flag to your OpenNMT-py config:

    onmt_build_vocab -config my.yaml -n_sample -1
    onmt_train -config my.yaml -decoder_type lmm
    onmt_translate -model run/model_step_5000.pt -src test.en -output test.tr

With no config, compare it with the baselines on a folder of train, dev and test .en and .tr files:

    onmt_lmm compare -data my-corpus -src_lang en -tgt_lang tr -out my-comparison

To type sentences and click on their words, run this and open http://127.0.0.1:5000 in a browser:

    onmt_lmm serve -model {model} -languages en:tr"""


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, parser)
    add("out", "the folder for the models and the report (demo)", type=folder, default="demo")
    add("seed", "of the synthetic corpus (1)", type=count, default=1)
    add("steps", "of training (2000)", type=count, default=2000)
    add("overwrite", "discard models of another seed or number of steps", action="store_true")


def run(options: argparse.Namespace) -> None:
    out, corpus = options.out, grammar.corpus(options.seed)
    print(_OPENING.format(pairs=len(corpus["train"])), flush=True)
    with TemporaryDirectory() as data:
        for split, text in corpus.items():
            text.write(Path(data, split), _LANGUAGES)
        experiment = Experiment(
            Path(data),
            *_LANGUAGES,
            out=out,
            overwrite=options.overwrite,
            systems=["bpe", "lmm"],
            sizes={**_SIZES, "steps": options.steps},
            same_width=True,
            joint_vocab=True,  # which is how BPE learns to copy
            best_checkpoint="ppl",
            length_penalties=["avg"],
        )
        (test,) = compare(experiment, Machine.find(gpus=0, jobs=None)).tests
    seen, model = showcase.forms(corpus["train"].targets), out / "runs/lmm/seed1/model_best.pt"
    inflections = showcase.inflections(load(model), seen)
    for table in (showcase.examples(test, seen), showcase.scores(test, seen), *inflections):
        print("", *table_lines(table), sep="\n")
    print("\n" + _CLOSING.format(out=out, run=model.parent, model=shlex.quote(str(model))))
