"""The size of a model that has not been trained."""

from __future__ import annotations

from collections.abc import Mapping

import pyonmttok
from onmt import model_builder
from onmt.utils.parse import ArgumentParser

from onmt_lmm.host import settings
from onmt_lmm.host.option_table import training_defaults


def count_parameters(options: Mapping[str, object], sources: int, targets: int) -> int:
    opt = training_defaults()
    vars(opt).update(options)
    settings.resolve(opt)
    ArgumentParser.update_model_opts(opt)
    vocabs = {
        side: pyonmttok.build_vocab_from_tokens(
            map(str, range(size)), maximum_size=size, special_tokens=opt.default_specials
        )
        for side, size in (("src", sources), ("tgt", targets))
    }
    return sum(p.numel() for p in model_builder.build_base_model(opt, vocabs).parameters())
