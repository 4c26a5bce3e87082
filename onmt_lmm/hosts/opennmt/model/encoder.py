"""The host's encoders as a CUDA graph sees them."""

from __future__ import annotations

from argparse import Namespace

from onmt.encoders.transformer import TransformerEncoder as HostEncoder
from torch import Tensor

from onmt_lmm.model.attention import padding_mask


class TransformerEncoder(HostEncoder):
    """The host's reads the longest length back from the device, and cannot take a wider batch."""

    def forward(self, src: Tensor, src_len: Tensor) -> tuple[Tensor, None, Tensor]:
        vectors = self.embeddings(src)
        mask = padding_mask(vectors, src_len)[:, None]
        for layer in self.transformer:
            vectors = layer(vectors, mask)
        return self.layer_norm(vectors), None, src_len


def can_be_captured(encoder: object, opt: Namespace) -> bool:
    """An RNN packs its input by lengths that it reads, and rotary positions and ALiBi upload their
    tables. Recomputing a layer reads the state of the random numbers."""
    plain = opt.max_relative_positions >= 0 and not opt.use_ckpting
    return type(encoder) is TransformerEncoder and plain and not opt.onmt_lmm.model.source.composed
