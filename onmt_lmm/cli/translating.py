"""The options that `translate` and `serve` share, and the models that they describe."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from onmt_lmm import config
from onmt_lmm.api import Model, load
from onmt_lmm.cli.options import add_flag, count

_OURS = config.flags(config.SearchConfig, config.TextConfig)
del _OURS["lmm_fix_features"]  # It is for studying a model.
_PASSED_ON = ("beam_size", "src_prefix", "tgt_prefix", *_OURS)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, parser.add_argument_group("as in onmt_translate"))
    add("device", "where the model runs, such as cpu or cuda:0", default="cpu")
    add("beam_size", "of the search (5)", type=count)
    for side in ("src", "tgt"):
        add(f"{side}_prefix", "a language tag, for a model that was trained with several")
    for name, flag in _OURS.items():
        values = {"type" if callable(flag.values) else "choices": flag.values}
        add(name, flag.help, action="append" if name == "lexicon" else None, **values)


def given(options: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in _PASSED_ON if (value := getattr(options, name)) is not None}


def loaded(path: Path, options: argparse.Namespace) -> Model:
    return load(path, options.device).with_options(**given(options))
