"""`onmt_lmm compare`: train several systems on one corpus, on equal terms, and report."""

import argparse
from functools import partial
from pathlib import Path

from onmt_lmm.cli.options import (
    add_flag,
    add_languages,
    count,
    folder,
    mapping,
    path,
    positive,
    probability,
)
from onmt_lmm.compare.comparison import compare
from onmt_lmm.compare.experiment import LENGTH_PENALTIES, Experiment
from onmt_lmm.compare.folder import refuse_inputs_inside
from onmt_lmm.compare.hyperparameters import SUBWORD_DROPOUT
from onmt_lmm.compare.inputs import refuse_raw_corpora
from onmt_lmm.compare.scheduler import Machine
from onmt_lmm.compare.systems import ARCHITECTURES, SOURCES
from onmt_lmm.evaluation.analysers import CHOICES
from onmt_lmm.evaluation.terminal import as_text

_SIZES = {
    "merges": (count, "BPE merges for each language, or for both with -joint_vocab"),
    "width": (count, "of the embeddings and layers, before a smaller system is widened"),
    "batch_size": (count, "in sentences"),
    "epochs": (positive, "passes over the training data"),
    "steps": (count, "of training; overrides -epochs"),
    "dropout": (probability, "for every system"),
    "learning_rate": (positive, "Adam's, at the start; Muon's follows it"),
    "dev_size": (count, "use at most this many dev sentences"),
}


def named_path(text: str) -> tuple[str, Path]:
    name, _, rest = text.partition("=")
    if not rest:
        raise argparse.ArgumentTypeError(f"{text} is not of the form NAME=PATH")
    return name, path(rest)


def add_options(parser: argparse.ArgumentParser) -> None:
    """A flag that is not given takes its default from `Experiment`."""
    add = partial(add_flag, group := parser.add_argument_group("Data"))
    add("data", "a folder of train, dev and test.<language>", nargs="+", type=path, required=True)
    add_languages(group)
    add("out", "the comparison's folder: new, or one to go on with", type=folder, required=True)
    add("tests", "more test sets, each NAME=PATH without .<language>", nargs="+", type=named_path)
    add("references", "more references, each TEST=FILE", nargs="+", type=named_path)
    add("max_words", f"leave out longer training sentences ({Experiment.max_words})", type=count)
    add("overwrite", "discard models whose data or settings have changed", action="store_true")

    add = partial(add_flag, parser.add_argument_group("Systems"))
    add("systems", f"({' '.join(Experiment.systems)})", nargs="*", choices=list(ARCHITECTURES))
    add("variants", "more: {NAME: {system: lmm, OPTION: VALUE}, ...}", type=mapping)
    add("sources", "also try each system with these", nargs="+", choices=list(SOURCES))
    add("bpe_sweep", "also try these numbers of target merges", nargs="+", type=count)
    add("bpe_dropout", "also try BPE with this dropout on the target", type=probability)
    add("seeds", f"train each system this many times ({Experiment.seeds})", type=count)

    add = partial(add_flag, parser.add_argument_group("Sizes, by default from the data"))
    for name, (convert, summary) in _SIZES.items():
        add(name, summary, type=convert)
    add("same_width", "give all systems -width, not equal parameter counts", action="store_true")
    add("joint_vocab", "one BPE for both languages, with tied embeddings", action="store_true")

    add = partial(add_flag, parser.add_argument_group("Training and translating"))
    add("lmm_preset", "of every GRU system (default)", choices=["default", "paper"])
    add("optim", "of every system (muon; adam under -lmm_preset paper)", choices=["adam", "muon"])
    add("subword_dropout", f"wherever there is BPE ({SUBWORD_DROPOUT})", type=probability)
    add("schedule", "of the learning rate (linear)", choices=["linear", "plateau"])
    add("best_checkpoint", "what chooses it on dev (chrf)", choices=["chrf", "ppl"])
    add("train_options", "of onmt_train, for all: {OPTION: VALUE, ...}", type=mapping)
    add("beam_size", f"({Experiment.beam_size})", type=count)
    add("length_penalties", "to choose from on dev (all)", nargs="+", choices=[*LENGTH_PENALTIES])
    add("analyser", f"for t-BLEU, one of {CHOICES}")

    add = partial(add_flag, parser.add_argument_group("From other tools"), nargs="+")
    add("outside", "others' translations, each SYSTEM=FILE or SYSTEM:TEST=FILE", type=named_path)
    add("scores", "sentence scores, each METRIC=PATH with {system} in the path", type=named_path)
    add("lower_is_better", "those metrics of -scores that count errors")

    add = partial(add_flag, parser.add_argument_group("Machine"))
    add("gpus", "how many to use (all)", type=lambda text: 0 if text == "0" else count(text))
    add("jobs", "how many runs go side by side (one a GPU, or else one a core)", type=count)


def run(options: argparse.Namespace) -> None:
    refuse_raw_corpora(options.data, options.src_lang, options.tgt_lang)
    (options.data,) = options.data
    given = {name: value for name, value in vars(options).items() if value is not None}
    refuse_inputs_inside(options.out, map(Path, given.pop("config")))
    machine = Machine.find(given.pop("gpus", None), given.pop("jobs", None))
    sizes = {name: given.pop(name) for name in _SIZES if name in given}
    results = compare(Experiment(**given, sizes=sizes), machine)
    for test in results.tests:
        print(f"{test.name}\n\n{as_text(test.evaluation)}\n")
    if results.overlap and results.overlap.trained_on:
        print(results.overlap)
    print(f"The report and results.json are in {options.out}")
