"""The host's Transformer encoder, changed so that a GPU runs it in fewer launches and no waits."""

from __future__ import annotations

from argparse import Namespace

from onmt.encoders.transformer import TransformerEncoder as HostEncoder
from onmt.modules.multi_headed_attn import MultiHeadedAttention, shape, unshape
from torch import Tensor, nn
from torch.nn import functional

from onmt_lmm.model.attention import as_bias, padding_mask, without_cudnn_attention


class _FusedAttention(MultiHeadedAttention):
    """The host's encoder never calls torch's fused attention, which keeps no table of weights."""

    def forward(self, key: Tensor, value: Tensor, query: Tensor, mask: Tensor) -> tuple:
        if not query.is_cuda:
            return super().forward(key, value, query, mask)
        given = self.linear_query(query), self.linear_keys(key), self.linear_values(value)
        queries, keys, values = (shape(each, self.dim_per_head) for each in given)
        bias, rate = as_bias(mask, queries), self.dropout_p if self.training else 0.0
        with without_cudnn_attention():
            found = functional.scaled_dot_product_attention(queries, keys, values, bias, rate)
        return self.final_linear(unshape(found)), None


class TransformerEncoder(HostEncoder):
    """The host's reads the longest length back from the device, and cannot take a wider batch."""

    def forward(self, src: Tensor, src_len: Tensor) -> tuple[Tensor, None, Tensor]:
        vectors = self.embeddings(src)
        mask = padding_mask(vectors, src_len)[:, None]
        for layer in self.transformer:
            vectors = layer(vectors, mask)
        return self.layer_norm(vectors), None, src_len


def streamline(encoder: nn.Module, opt: Namespace) -> None:
    """Its parameters stay as they are. Any other kind of encoder is left alone."""
    if type(encoder) is not HostEncoder:
        return
    encoder.__class__ = TransformerEncoder
    for attention in (layer.self_attn for layer in encoder.transformer):
        by_distance = attention.max_relative_positions or attention.relative_positions_buckets
        if not (by_distance or attention.num_kv or getattr(opt, "use_ckpting", None)):
            attention.__class__ = _FusedAttention


def can_be_captured(encoder: object, opt: Namespace) -> bool:
    """An RNN packs its input by lengths that it reads, and rotary positions and ALiBi upload their
    tables. Recomputing a layer reads the state of the random numbers."""
    plain = opt.max_relative_positions >= 0 and not opt.use_ckpting
    return type(encoder) is TransformerEncoder and plain and not opt.onmt_lmm.model.source.composed
