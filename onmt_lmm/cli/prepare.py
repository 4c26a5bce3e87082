"""`onmt_lmm prepare`: make a data folder for `compare` from an IWSLT release."""

from __future__ import annotations

import argparse
from functools import partial

from onmt_lmm.cli.options import add_flag, add_languages, count, folder, languages, path
from onmt_lmm.corpora.data_folder import Preparation, prepare


def add_options(parser: argparse.ArgumentParser) -> None:
    add = partial(add_flag, parser)
    add("iwslt", "a folder with train.tags.* and the XML sets below it", type=path, required=True)
    add_languages(parser)
    add("dev", "the sets that make dev, such as dev2010 tst2010", nargs="+", required=True)
    add("test", "the sets that make test", nargs="+", required=True)
    add("extra", "more to train on, each a path without .<language>", nargs="+", type=path)
    add("size", "stop adding -extra pairs when train has this many", type=count)
    add("out", "the data folder to make", type=folder, required=True)


def run(options: argparse.Namespace) -> None:
    prepare(
        Preparation(
            release=options.iwslt,
            languages=languages(options),
            held_out={"dev": options.dev, "test": options.test},
            extra=options.extra or [],
            size=options.size,
            out=options.out,
        )
    )
