"""From checkpoints to a translator."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import torch
from onmt import model_builder
from onmt.decoders.ensemble import EnsembleGenerator, EnsembleModel
from onmt.inputters.inputter import dict_to_vocabs
from onmt.utils.parse import ArgumentParser
from torch import nn

from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.checkpoint import storage
from onmt_lmm.hosts.opennmt.checkpoint.comparison import described, read_alike
from onmt_lmm.hosts.opennmt.data.tokenisation import unpack_files
from onmt_lmm.hosts.opennmt.options import flags, rules
from onmt_lmm.hosts.opennmt.translate.flat_search import FlatTranslator
from onmt_lmm.hosts.opennmt.translate.translators import LineTranslator
from onmt_lmm.training.ranks import gpu_count


def is_ours(opt: Namespace) -> bool:
    """Whether `onmt_translate`'s options name one of our models or flags."""
    return bool(flags.ours(opt, flags.TRANSLATION)) or any(map(storage.is_ours, opt.models))


def translator_cls(model: nn.Module) -> type[LineTranslator]:
    return getattr(model.decoder, "translator_cls", FlatTranslator)


def load(opt: Namespace) -> LineTranslator:
    if opt.gpu >= gpu_count():
        raise InputError(f"-gpu {opt.gpu}: there is no such device.")
    if opt.precision == "fp16" and opt.gpu < 0:
        raise InputError("-precision fp16 needs -gpu.")
    if opt.precision == "int8" and opt.gpu >= 0:
        raise InputError("-precision int8 is for CPUs, and cannot be used with -gpu.")
    stored = read_alike(opt.models, "an ensemble")
    model_opt = ArgumentParser.ckpt_model_opts(stored[0]["opt"])
    model_opt.onmt_lmm = described(model_opt)
    rules.enforce(rules.TRANSLATION, opt, flags.translation_defaults(), model_opt.onmt_lmm.model)
    unpack_files(opt, "phrase_table")
    vocabs = dict_to_vocabs(stored[0]["vocab"])
    model, *others = models = [_model(each, vocabs, opt) for each in stored]
    if others:
        model = EnsembleModel(models, opt.avg_raw_probs)
        # The host would take the generators' logits for log-probabilities.
        generators = [nn.Sequential(each.generator, nn.LogSoftmax(-1)) for each in models]
        model.generator = EnsembleGenerator(generators, opt.avg_raw_probs)
    return translator_cls(models[0]).from_opt(model, vocabs, opt, model_opt)


def _model(stored: dict[str, Any], vocabs: dict, opt: Namespace) -> nn.Module:
    model_opt = ArgumentParser.ckpt_model_opts(stored["opt"])
    vars(model_opt).update(self_attn_type=opt.self_attn_type, attention_dropout=0.0)
    model = model_builder.build_base_model(model_opt, vocabs)
    precision = torch.float16 if opt.precision == "fp16" else torch.float32
    device = torch.device(opt.gpu if opt.gpu >= 0 else "cpu")
    model.load_state_dict(stored, precision, device)
    if opt.precision == "int8":
        from onmt_lmm.search.compiled.linear import quantise  # Numba is slow to import.

        quantise(model)
    return model.to(device).eval()  # The host moves only modules that have weights of their own.
