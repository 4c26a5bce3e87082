"""The size of a model that has not been trained."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Mapping
from typing import NoReturn

import pyonmttok
import yaml
from onmt import model_builder, opts
from onmt.utils.parse import ArgumentParser

from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.options import flags, rules
from onmt_lmm.hosts.opennmt.options.resolution import resolve
from onmt_lmm.text.paradigms import Paradigms


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def parse_options(options: Mapping[str, object]) -> Namespace:
    """As `onmt_train` would, but that it raises for an option that there is not."""
    parser = _Parser()
    opts.train_opts(parser)
    if unknown := ", ".join(options.keys() - {action.dest for action in parser._actions}):
        raise InputError(f"onmt_train has no option {unknown}")  # it would ignore that silently
    config = yaml.safe_dump({"data": "unread", **options})
    return parser.parse_args([], config_file_contents=config)


def count_parameters(
    options: Mapping[str, object],
    sources: int,
    targets: int,
    induce: Callable[[int], Paradigms],
    beginnings: Callable[[], Mapping[str, int]],
) -> int:
    """For `onmt_train` options and two vocabulary sizes. Raises for options it could not use.

    `induce` gives the corpus's paradigms for a number of features, and `beginnings` its lexicon.
    """
    opt = parse_options(options)
    record = opt.onmt_lmm = resolve(opt)
    rules.enforce(rules.TRAINING, opt, flags.training_defaults(), record.model)
    ArgumentParser.update_model_opts(opt)
    if record.model.lmm_paradigms:
        record.paradigms = induce(record.model.lmm_features)
    if record.model.lmm_trie_size:
        record.beginnings = beginnings()
    vocabs = {
        side: pyonmttok.build_vocab_from_tokens(
            map(str, range(size)), maximum_size=size, special_tokens=opt.default_specials
        )
        for side, size in (("src", sources), ("tgt", targets))
    }
    if opt.share_embeddings and not record.model.spelled:
        vocabs["tgt"] = vocabs["src"]
    return sum(p.numel() for p in model_builder.build_base_model(opt, vocabs).parameters())
