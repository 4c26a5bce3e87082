"""`onmt_lmm paradigms`: list what an LMM has induced of the target's morphology."""

from __future__ import annotations

import argparse

from onmt_lmm.api import load
from onmt_lmm.cli.options import add_flag, add_lexicon, add_model, check_files, count
from onmt_lmm.study.findings import pattern, shown

_EXAMPLES = 8


def add_options(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_lexicon(parser)
    add_flag(parser, "most", "list this many patterns and paradigms (30)", type=count, default=30)


def run(options: argparse.Namespace) -> None:
    check_files(options, [options.model, *(options.lexicon or ())], [])
    model = load(options.model, options.device)
    patterns, names = model.endings(), model.pattern_names(options.lexicon)
    print(f"{len(patterns):,} patterns of features, with their commonest endings")
    for features, endings in [*patterns.items()][: options.most]:
        named = " ".join(names.get(features, ()))
        print(f"{pattern(features)}  {shown(endings, _EXAMPLES)}  {named}".rstrip())
    paradigms = [each for each in model.paradigms().items() if len(each[0]) > 1]
    paradigms.sort(key=lambda each: -len(each[0]) * len(each[1]))
    print(f"\n{len(paradigms):,} paradigms, with the number of their stems and the commonest")
    for own, stems in paradigms[: options.most]:
        examples = ", ".join([*filter(None, stems)][:_EXAMPLES])
        print(f"{len(stems):6,}  {shown(own, len(own))}  {examples and f'({examples})'}".rstrip())
