"""What the subcommands' options have in common."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from onmt_lmm.cli.parsing import plain_data
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import PathLike, refuse_overwriting


def add_flag(parser: argparse._ActionsContainer, name: str, summary: str, **settings: Any) -> None:
    """Adds the flag with one dash and with two, as OpenNMT-py does."""
    parser.add_argument(f"-{name}", f"--{name}", help=summary, **settings)


def add_languages(parser: argparse._ActionsContainer) -> None:
    add_flag(parser, "src_lang", "the source language, as the files' names end", required=True)
    add_flag(parser, "tgt_lang", "the target language", required=True)


def add_model(parser: argparse._ActionsContainer) -> None:
    add_flag(parser, "model", "a checkpoint of -decoder_type lmm", type=path, required=True)
    add_flag(parser, "device", "where it runs, such as cpu or cuda:0", default="cpu")


def add_lexicon(parser: argparse._ActionsContainer) -> None:
    summary = "a table of word forms, as UniMorph or CoNLL-U; give it again for each other"
    add_flag(parser, "lexicon", summary, type=path, action="append")


def languages(options: argparse.Namespace) -> tuple[str, str]:
    if options.src_lang == options.tgt_lang:
        raise InputError(f"-src_lang and -tgt_lang are both {options.src_lang}")
    return options.src_lang, options.tgt_lang


def check_files(
    options: argparse.Namespace,
    inputs: Iterable[PathLike | None],
    outputs: Iterable[PathLike | None],
) -> None:
    """Refuses to read standard input twice, or to write over an input.

    Configs count as inputs, and a file that standard output is appended to counts as an output.
    """
    read = [*inputs, *options.config]
    if sum(str(each) in ("-", "/dev/stdin") for each in read) > 1:
        raise InputError("standard input (-) is named twice, and can be read only once")
    refuse_overwriting([*outputs, "-"], read)


def path(text: str) -> Path:
    """Expands `~`, which no shell does for a path in a config."""
    return Path(text).expanduser()


def folder(text: str) -> Path:
    if text == "-":
        raise argparse.ArgumentTypeError("takes a folder, so it cannot be standard output (-)")
    return path(text)


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not above 0")
    return float(text)


def probability(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not at least 0 and under 1")
    return float(text)


def mapping(text: str) -> dict[str, Any]:
    try:
        node = yaml.compose(text, yaml.SafeLoader)
        content = node and plain_data(node)
    except (yaml.YAMLError, InputError) as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    if not isinstance(content, dict) or None in content.values():
        raise argparse.ArgumentTypeError(f"{text} is not of the form {{name: value, name: value}}")
    return content
