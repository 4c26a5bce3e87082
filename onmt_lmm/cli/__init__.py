"""`onmt_lmm`: the commands that OpenNMT-py has no counterpart for.

Each is a module here with `add_options(parser)` and `run(options)`.
"""

from __future__ import annotations

import argparse
import importlib
import logging
import sys
from collections.abc import Sequence

from onmt_lmm.cli.parsing import CommandParser
from onmt_lmm.errors import InputError, interruptible

COMMANDS = {
    "bench": "time the training and translation of trained models against each other",
    "compare": "train BPE, character and LMM systems on one corpus and compare them",
    "demo": "train an LMM on a synthetic grammar in minutes, and see it translate and inflect",
    "evaluate": "score translations against a reference",
    "features": "show an LMM's features for a parallel text, and measure what they carry",
    "inflect": "list the forms that an LMM's features spell from one word's lemma",
    "lmvr": "learn a morph segmenter for a vocabulary size, apply it, or join its output",
    "paradigms": "list the endings and paradigms that an LMM has induced",
    "prepare": "clean corpora in text, TSV, TMX, zip or IWSLT form, and split off dev and test",
    "serve": "put models behind LibreTranslate's API, with a page that shows each word's forms",
    "train": "train the best model for a corpus and this machine, or fine-tune one",
    "translate": "translate a text, PO, XLIFF, SRT, WebVTT, HTML, Markdown or DOCX file",
}
_OF_THE_EXTRA = ("markdown_it", "mdit_py_plugins", "translate")


@interruptible()
def main(argv: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if argv is None else argv)
    top = argparse.ArgumentParser(prog="onmt_lmm", description="Tools around the LMM.")
    commands = top.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    name = top.parse_args(arguments[:1]).command

    try:
        command = importlib.import_module(f"{__name__}.{name}")
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in _OF_THE_EXTRA:
            raise
        sys.exit(f"onmt_lmm {name}: error: {error}. In the clone: pip install '.[documents]'")
    parser = CommandParser(f"onmt_lmm {name}", COMMANDS[name])
    command.add_options(parser)
    logging.basicConfig(format="[%(asctime)s] %(message)s", datefmt="%X")
    logging.getLogger("onmt_lmm").setLevel(logging.INFO)
    try:
        command.run(parser.parse(arguments[1:]))
        sys.stdout.flush()  # A closed pipe must be met here, and not as Python exits.
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        sys.exit(f"{parser.prog}: error: {error}")
