"""`onmt_lmm prepare`: make a data folder from corpora as they arrive."""

from __future__ import annotations

import argparse
import re
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from onmt_lmm.cli.options import (
    add_flag,
    add_languages,
    check_files,
    count,
    folder,
    languages,
    path,
    positive,
)
from onmt_lmm.corpora import iwslt
from onmt_lmm.corpora.bitext import Pair, Row
from onmt_lmm.corpora.data_folder import DataFolder, Selection
from onmt_lmm.corpora.filters import MAX_RATIO, OPTIONAL
from onmt_lmm.corpora.formats import CorpusFinder, PairStream
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.terminal import table_lines


def add_options(parser: argparse.ArgumentParser) -> None:
    add, paths = partial(add_flag, parser), {"nargs": "+", "type": path, "default": []}
    add(
        "corpus",
        "pairs of text files, TSV, CSV, JSON lines, TMX, OPUS zips or folders, compressed or not",
        **paths,
    )
    add_languages(parser)
    add("out", "the data folder to make", type=folder, required=True)
    held_out = "how many pairs to draw (2,000, or a twentieth), a corpus, or sets of -iwslt"
    add("dev", held_out, nargs="+", default=[])
    add("test", "the same for test", nargs="+", default=[])
    add("seed", "of the draws (1)", type=count, default=1)
    add("size", "the most pairs in train, shared equally between the corpora", type=count)
    add("columns", "the source's and the target's column: a heading, or a number from 1", nargs="+")
    add("keep", "do not drop pairs for these reasons", nargs="+", choices=OPTIONAL, default=[])
    add("max_ratio", f"of a pair's two lengths ({MAX_RATIO:g})", type=positive, default=MAX_RATIO)
    add("iwslt", "a folder with train.tags.* and the XML sets below it", type=path)
    add("extra", "corpora to add to the talks of -iwslt, in any form that -corpus takes", **paths)


def run(options: argparse.Namespace) -> None:
    make_folder(options)


def make_folder(options: argparse.Namespace) -> Selection:
    _check(options)
    pair = languages(options)
    data_folder = DataFolder(options.out, pair)
    with tempfile.TemporaryDirectory(dir=options.out) as scratch:
        selection = _selection(options, CorpusFinder(pair, options.columns, Path(scratch)))
        print(*table_lines(data_folder.make(selection)), sep="\n", flush=True)
    return selection


def _selection(options: argparse.Namespace, finder: CorpusFinder) -> Selection:
    pair, release = finder.languages, options.iwslt
    corpora = finder.find(options.corpus) + finder.find(options.extra)
    comes_split = not release and any(each.split == "train" for each in corpora)
    given, drawn = {}, {}
    for split in ("dev", "test"):
        values = getattr(options, split)
        own = [each for each in corpora if comes_split and each.split == split]
        if own and not values:
            given[split], corpora = own, [each for each in corpora if each not in own]
        elif not values or (len(values) == 1 and values[0].isdecimal()):
            drawn[split] = int(values[0]) if values else None
            if drawn[split] == 0:
                raise InputError(f"-{split} takes a number above 0, or a corpus")
        else:
            sets = [name for name in values if release and _is_set_name(name)]
            given[split] = [_listed(name, iwslt.read_set(release, name, pair)) for name in sets]
            given[split] += finder.find(path(name) for name in values if name not in sets)
    return Selection(
        languages=pair,
        talks=[_listed("talks", iwslt.read_training(release, pair))] if release else [],
        corpora=corpora,
        given=given,
        drawn=drawn,
        keep=options.keep,
        max_ratio=options.max_ratio,
        size=options.size,
        seed=options.seed,
    )


def _is_set_name(name: str) -> bool:
    """Whether this names a set of an IWSLT release, such as tst2010, and not a corpus."""
    return name.startswith(("TED.", "TEDX.")) or bool(re.fullmatch(r"(dev|tst)\d+", name))


def _listed(name: str, pairs: Iterable[Pair]) -> PairStream:
    return PairStream(
        name, (Row(number, source=pair[0], target=pair[1]) for number, pair in enumerate(pairs, 1))
    )


def _check(options: argparse.Namespace) -> None:
    if not (options.corpus or options.extra or options.iwslt):
        raise InputError("give -corpus or -iwslt")
    if options.columns and not len(options.columns) == len(set(options.columns)) == 2:
        raise InputError(
            "-columns takes two different numbers or headings: the source's and the target's"
        )
    if options.max_ratio <= 1:
        raise InputError("-max_ratio must be above 1")
    names = [
        name.removeprefix("TED.") for name in options.dev + options.test if not name.isdecimal()
    ]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"-dev and -test name {', '.join(sorted(repeated))} more than once")
    check_files(options, [*options.corpus, *options.extra, *names], [])
