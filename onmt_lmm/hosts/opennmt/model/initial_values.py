"""Undoes the host's builder, which overwrites all initial values, even LayerNorm's gains."""

from __future__ import annotations

from argparse import Namespace

import torch
from onmt.decoders.transformer import TransformerDecoder
from onmt.encoders.transformer import TransformerEncoder
from torch import nn

from onmt_lmm.config import ModelConfig
from onmt_lmm.hosts.opennmt.checkpoint.record import Record

_BRANCH_ENDS = ("final_linear", "w_2")  # the last layers of attention and of the feed-forward
_BRANCH_SCALE = 0.1


def initialise(model: nn.Module, opt: Namespace, record: Record) -> None:
    _our_parts(model, opt, record.model)
    if record.training.transformer_init == "scaled":
        _transformers(model, opt, record.model)


def _our_parts(model: nn.Module, opt: Namespace, config: ModelConfig) -> None:
    parts = []
    if config.family:
        parts += [part for name, part in model.decoder.named_children() if name != "embeddings"]
    if config.source.composed:  # From the host's small values, all words would start nearly alike.
        table, composer = model.encoder.embeddings.emb_luts
        parts += [composer] if opt.pre_word_vecs_enc or opt.share_embeddings else [composer, table]
    everything = config.torch_init or not config.family
    for module in (module for part in parts for module in part.modules()):
        if isinstance(module, nn.LayerNorm) or (everything and hasattr(module, "reset_parameters")):
            module.reset_parameters()
    if config.by_word and config.torch_init:
        model.decoder.network.open_signal_path()


@torch.no_grad()
def _transformers(model: nn.Module, opt: Namespace, config: ModelConfig) -> None:
    """Glorot's values make an embedding smaller as the vocabulary grows, until the positions and
    the layers' outputs drown it. Here it is as large as the positions, and the layers add little.
    """
    pretrained = [opt.pre_word_vecs_enc, opt.pre_word_vecs_dec]
    source_given, target_given = [any(pretrained)] * 2 if opt.share_embeddings else pretrained
    tables = []
    if isinstance(model.encoder, TransformerEncoder):
        _layers(model.encoder)
        if not (source_given or config.source.composed):
            tables.append(model.encoder.embeddings.word_lut)
    if isinstance(model.decoder, TransformerDecoder):
        _layers(model.decoder)
        if not opt.share_decoder_embeddings:
            model.generator.reset_parameters()
        if not target_given:
            tables.append(model.decoder.embeddings.word_lut)
    for table in tables:  # With position encodings, the host multiplies them by the size's root.
        table.weight.normal_(0, table.embedding_dim**-0.5)
        table.weight[table.padding_idx] = 0


def _layers(stack: nn.Module) -> None:
    for name, module in stack.named_modules():
        if name.startswith("embeddings"):
            continue
        if isinstance(module, (nn.Linear, nn.LayerNorm)):
            module.reset_parameters()
        elif "layer_norm" in name:  # The host's RMSNorm cannot reset itself.
            module.weight.fill_(1)
        if name.endswith(_BRANCH_ENDS):
            module.weight *= _BRANCH_SCALE
