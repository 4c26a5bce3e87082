"""The seams of `patches/2-decoder-seams.patch` on an unedited host."""

from __future__ import annotations

import warnings
from argparse import Namespace
from functools import partial
from typing import Any, Callable

from onmt.decoders import str2dec
from onmt.translate import Translator
from onmt.utils.loss import LossCompute
from torch import nn

from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.checkpoint.record import record_of
from onmt_lmm.hosts.opennmt.model.composition import compose_source
from onmt_lmm.hosts.opennmt.model.decoders import Decoder
from onmt_lmm.hosts.opennmt.model.encoder import streamline


def build_base_model(stock: Callable[..., nn.Module], opt: Namespace, vocabs: dict) -> nn.Module:
    record = record_of(opt)
    if record and opt.decoder_type not in str2dec:
        raise InputError(
            f"this model's decoder, {opt.decoder_type}, is not registered. "
            "Import the module that defines it first."
        )
    with warnings.catch_warnings():
        if record:  # -dropout is also for the embeddings and the decoder.
            warnings.filterwarnings("ignore", "dropout option adds dropout after all but last")
        symbols = vocabs["tgt"].ids_to_tokens if record and record.model.by_word else ()
        # The host shows a decoder only how many symbols there are.
        model = stock(Namespace(**vars(opt), tgt_symbols=symbols) if record else opt, vocabs)
    if hasattr(model.decoder, "build_generator"):
        model.generator = model.decoder.build_generator(opt, vocabs)
    if isinstance(model.decoder, Decoder):
        model.encoder.register_forward_hook(model.decoder.after_encoder)
        streamline(model.encoder, opt)
    if record and record.model.source.composed:
        compose_source(model, opt.enc_hid_size)
    return model


def build_loss(
    stock: Callable[..., Any], cls: type, opt: Namespace, model: Any, *rest: Any, **named: Any
) -> Any:
    own: Any = getattr(model.decoder, "loss_cls", cls) if cls is LossCompute else cls
    return (partial(stock, cls) if own is cls else own.from_opts)(opt, model, *rest, **named)


def build_search(stock: Callable[..., Any], cls: type, model: Any, *rest: Any, **named: Any) -> Any:
    own: Any = getattr(model.decoder, "translator_cls", cls) if cls is Translator else cls
    return (partial(stock, cls) if own is cls else own.from_opt)(model, *rest, **named)
