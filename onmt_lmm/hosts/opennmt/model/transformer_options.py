"""The host's options for a Transformer decoder, as the shape of our word-level one."""

from __future__ import annotations

from argparse import Namespace

from onmt_lmm.errors import InputError
from onmt_lmm.model.shape import TransformerShape

_SINUSOIDS = {"SinusoidalInterleaved": "interleaved", "SinusoidalConcat": "concatenated"}
_RELATIVE = {0: "", -1: "rotary", -2: "alibi"}  # A value above 0 is the farthest distance.


def transformer_shape(opt: Namespace) -> TransformerShape:
    _check(opt)
    farthest, buckets = opt.max_relative_positions, opt.relative_positions_buckets
    dropout = opt.attention_dropout  # It is a schedule in training, and 0 in translation.
    return TransformerShape(
        layers=opt.dec_layers,
        heads=opt.heads,
        key_heads=opt.num_kv or (1 if opt.multiquery else opt.heads),
        feed_forward=opt.transformer_ff,
        attention_dropout=dropout[0] if isinstance(dropout, list) else dropout,
        activation=opt.pos_ffn_activation_fn.removeprefix("gated-"),
        gated=opt.pos_ffn_activation_fn in ("silu", "gated-gelu"),
        attention_bias=opt.add_qkvbias,
        feed_forward_bias=opt.add_ffnbias,
        rms_norm=opt.layer_norm == "rms",
        norm_epsilon=opt.norm_eps,
        sinusoids=_SINUSOIDS[opt.position_encoding_type] if opt.position_encoding else "",
        relative="buckets" if buckets else _RELATIVE.get(farthest, "vectors"),
        farthest=max(0, farthest),
        buckets=buckets,
        rotary_base=opt.rotary_theta,
        rotary_size=opt.rotary_dim,
        rotary_interleaved=opt.rotary_interleave,
    )


def _check(opt: Namespace) -> None:
    size, heads, buckets = opt.dec_hid_size, opt.heads, opt.relative_positions_buckets
    head_size, farthest = size // max(1, heads), opt.max_relative_positions
    turned = opt.rotary_dim or head_size
    needs = {
        "-dec_layers and -transformer_ff above 0": min(opt.dec_layers, opt.transformer_ff) > 0,
        "a -hidden_size that is a multiple of -heads": head_size * heads == size,
        "an even -hidden_size for -position_encoding": not (opt.position_encoding and size % 2),
        "-heads to be a multiple of -num_kv": opt.num_kv >= 0 and heads % (opt.num_kv or 1) == 0,
        "-max_relative_positions of at least -2": farthest >= -2,
        "at least 2 -relative_positions_buckets, and -max_relative_positions above half of them": (
            not buckets or 0 < buckets // 2 < farthest
        ),
        f"an even -rotary_dim, at most the {head_size} of a head": (
            farthest != -1 or turned in range(2, head_size + 1, 2)
        ),
    }
    for need, met in needs.items():
        if not met:
            raise InputError(f"-lmm_backbone transformer needs {need}.")
