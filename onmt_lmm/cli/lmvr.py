"""`onmt_lmm lmvr`: learn a segmenter, apply it, or join what it wrote."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path

from onmt_lmm.cli.options import add_flag, check_files, count, path, positive
from onmt_lmm.errors import InputError
from onmt_lmm.log import progress
from onmt_lmm.text.files import read_lines, writing
from onmt_lmm.text.lmvr import Segmenter, join, learning

log = logging.getLogger(__name__)

_THRESHOLDS = ("perplexity", "length")
# Each action's required flags, and then its optional ones.
_ACTIONS = {
    "learn": (("model", "size"), _THRESHOLDS),
    "apply": (("model",), ("output",)),
    "join": ((), ("output",)),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, parser)
    parser.add_argument("action", choices=_ACTIONS)
    add("input", "text files, a sentence a line", nargs="+", type=path, required=True)
    add("model", "the file that learn writes and apply reads", type=path)
    add("output", "where apply and join write; by default standard output", type=path)
    add("size", "learn: how many distinct tokens the segmented text should have", type=count)
    affix = f"learn: neighbours this varied make a morph an affix ({learning.PERPLEXITY:g})"
    add("perplexity", affix, type=positive)
    add("length", f"learn: a morph this long is a stem ({learning.LENGTH:g})", type=positive)


def run(options: argparse.Namespace) -> None:
    _check(options)
    lines = progress(chain(*map(read_lines, options.input)), "Reading", "lines")
    if options.action == "learn":
        thresholds = {name: vars(options)[name] for name in _THRESHOLDS if vars(options)[name]}
        learnt = learning.learn(lines, options.size, **thresholds)
        learnt.segmenter.save(options.model)
        log.info(f"Wrote {options.model}, which gives this text {learnt.size:,} units")
    elif options.action == "apply":
        _write(map(" ".join, map(Segmenter.load(options.model).segment, lines)), options.output)
    else:
        _write((join(line.split(" ")) for line in lines), options.output)


def _check(options: argparse.Namespace) -> None:
    needed, optional = _ACTIONS[options.action]
    for name in ("model", "output", "size", *_THRESHOLDS):
        given = vars(options)[name] is not None
        if given != (name in needed) and name not in optional:
            raise InputError(f"{options.action} {'takes no' if given else 'needs'} -{name}")
    learns = options.action == "learn"
    written = options.model if learns else options.output
    if written and (not written.parent.is_dir() or written.is_dir()):
        raise InputError(f"{written}: not the name of a file in a folder that exists")
    check_files(options, [*options.input, None if learns else options.model], [written])


def _write(lines: Iterable[str], output: Path | None) -> None:
    with writing(output or "-") as file:
        file.writelines(line + "\n" for line in lines)
