"""A small invented language pair, configs for it, and ways to run the stock commands."""

import contextlib
import functools
import importlib
import io
import itertools
import os
import random
import subprocess
import sys
import sysconfig
from pathlib import Path
from unittest import mock

import pyonmttok
import torch
import yaml

from onmt_lmm.model.hard_kuma import HardKuma

FORMAT_1 = Path(__file__).parent / "data/format-1.pt"
NOUNS = {"house": "ev", "garden": "bahçe", "city": "şehir", "lake": "göl", "Izmir": "İzmir'"}
PLACES = {"in": "de", "from": "den"}
VERBS = {"come": "gel", "laugh": "gül", "wait": "bekle"}
PERSONS = {"I": "dim", "we": "dik", "they": "diler"}
ONMTTOK = "{'mode': 'aggressive', 'joiner_annotate': True}"


def sentences():
    """All 180 pairs, in a fixed random order."""
    pairs = [
        (
            f"{person} {verb} {place} the {noun}{mark}",
            f"{NOUNS[noun]}{PLACES[place]} {VERBS[verb]}{PERSONS[person]}{mark}",
        )
        for noun, place, verb, person, mark in itertools.product(
            NOUNS, PLACES, VERBS, PERSONS, ".!"
        )
    ]
    random.Random(0).shuffle(pairs)
    return pairs


TRAIN, DEV = sentences()[:160], sentences()[160:]


def write_lines(path, lines):
    Path(path).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def lines_of(path):
    return Path(path).read_text(encoding="utf-8").split("\n")[:-1]


def write_corpus(folder):
    for split, pairs in (("train", TRAIN), ("dev", DEV)):
        for side, lines in zip(("src", "tgt"), zip(*pairs)):
            write_lines(folder / f"{split}.{side}", lines)


def data(folder, **extra):
    return {
        name: {
            "path_src": str(folder / f"{split}.src"),
            "path_tgt": str(folder / f"{split}.tgt"),
            **extra,
        }
        for name, split in (("corpus_1", "train"), ("valid", "dev"))
    }


def bpe_config(folder):
    """An ordinary BPE config, with its corpus and subword models, as a dictionary."""
    write_corpus(folder)
    config = {
        "data": data(folder),
        "save_data": str(folder / "data"),
        "transforms": ["onmt_tokenize"],
        "overwrite": True,
        "encoder_type": "brnn",
        "rnn_type": "GRU",
        "layers": 1,
        "hidden_size": 48,
        "word_vec_size": 48,
        "dropout": [0.0],
        "optim": "adam",
        "learning_rate": 0.01,
        "adam_beta2": 0.98,
        "param_init": 0.3,
        "batch_size": 16,
        "bucket_size": 160,
        "train_steps": 2,
        "num_workers": 0,
        "seed": 1,
    }
    for side in ("src", "tgt"):
        tokenizer = pyonmttok.Tokenizer("aggressive", joiner_annotate=True)
        learner = pyonmttok.BPELearner(tokenizer=tokenizer, symbols=25)
        learner.ingest_file(str(folder / f"train.{side}"))
        learner.learn(str(folder / f"bpe.{side}"))
        config[f"{side}_vocab"] = str(folder / f"vocab.{side}")
        config[f"{side}_subword_type"] = "bpe"
        config[f"{side}_subword_model"] = str(folder / f"bpe.{side}")
        config[f"{side}_onmttok_kwargs"] = ONMTTOK
    return config


def write_config(path, config):
    Path(path).write_text(yaml.safe_dump(config), encoding="utf-8")
    return path


def call(command, *arguments):
    """Run `onmt_<command>` in this process, and return its log."""
    module, log = importlib.import_module(f"onmt.bin.{command}"), io.StringIO()
    with mock.patch("sys.argv", [command, *map(str, arguments)]), contextlib.redirect_stderr(log):
        module.main()
    return log.getvalue()


def spawn(command, *arguments, check=True):
    """Run an installed command in a process of its own."""
    done = subprocess.run(
        [Path(sysconfig.get_path("scripts"), command), *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, "OMP_NUM_THREADS": "1"},
    )
    assert done.returncode == 0 or not check, done.stderr
    return done


def python(code, *arguments, executable=sys.executable, **options):
    done = subprocess.run(
        [executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def train(config, folder, *arguments, **options):
    """Train into `folder`, with `options` added to the config, and return the log."""
    path = write_config(folder / "train.yaml", {**config, **options})
    return call("train", "-config", path, "-save_model", folder / "model", *arguments)


def translate(model, folder, sources, *arguments):
    source, output = write_lines(folder / "input", sources), folder / "output"
    call("translate", "-model", model, "-src", source, "-output", output, *arguments)
    return lines_of(output)


def stored(path):
    return torch.load(path, weights_only=False)


@contextlib.contextmanager
def fixed_noise():
    """The latents' samples and the hints no longer depend on a word's place in its batch."""
    kuma = mock.patch.object(HardKuma, "rsample", lambda d: d.icdf(torch.full_like(d.a, 0.6)))
    hints = mock.patch("torch.rand_like", torch.ones_like)  # None is withheld.
    with kuma, hints, mock.patch("torch.randn_like", torch.ones_like):
        yield


def low_loss_scale():
    """The usual first scale would skip most steps of a short run. This one doubles every third."""
    scaler = functools.partial(torch.cuda.amp.GradScaler, init_scale=8, growth_interval=3)
    return mock.patch("torch.cuda.amp.GradScaler", scaler)
