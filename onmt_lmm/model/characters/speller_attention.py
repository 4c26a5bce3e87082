"""The speller looks at the source again for each symbol, as a subword model does for each piece.

From its one vector alone, a compound or a derived word cannot be translated part by part.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

from onmt_lmm.data.layout import Grid
from onmt_lmm.model.attention import Source, as_bias, without_cudnn_attention
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import select_rows

HEADS = 2


@dataclass(frozen=True)
class _Shared:
    source: Source


class Seen(NamedTuple):
    """The source of each of N words."""

    sentences: Tensor  # (N,)
    of_sentences: _Shared

    @classmethod
    def of(cls, sentences: Tensor, source: Source) -> Seen:
        return cls(sentences, _Shared(source))

    @property
    def source(self) -> Source:
        return self.of_sentences.source

    def one_by_one(self) -> Seen:
        """For a grid in which each word has a row of its own."""
        return Seen.of(self.sentences, select_rows(self.source, self.sentences))


class SpellerAttention(nn.Module):
    """Attention and a feed-forward layer, on the outputs of the speller's GRU."""

    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        size, width = shape.speller, HEADS * 8 * -(-shape.speller // 32)  # about half the size
        self.query = nn.Linear(size, width)
        self.memory = nn.Linear(shape.hidden, 2 * width)
        self.output = nn.Linear(width, size)
        self.norm = nn.LayerNorm(size)
        self.up = nn.Linear(size, 2 * size)
        self.down = nn.Linear(2 * size, size)
        self.output_norm = nn.LayerNorm(size)
        self.dropout = nn.Dropout(shape.dropout)

    def read(self, source: Source) -> Source:
        """The keys and the values, each (B, heads, L, D), and what padding adds to the scores."""
        both = self.memory(source.values).unflatten(2, (2, HEADS, -1))
        keys, values = both.permute(2, 0, 3, 1, 4).contiguous()
        return Source(keys, values, as_bias(source.padding[:, None], keys))

    def forward(self, outputs: Tensor, source: Source | None, grid: Grid) -> Tensor:
        """For outputs (M, H), whose grid has a row for each sentence."""
        if source is not None:
            queries = grid.padded(self.query(outputs)).unflatten(2, (HEADS, -1)).transpose(1, 2)
            with without_cudnn_attention():
                found = scaled_dot_product_attention(queries, *source)
            outputs = outputs + self.dropout(
                self.output(grid.items(found.transpose(1, 2).flatten(2)))
            )
        inner = gelu(self.up(self.norm(outputs)), approximate="tanh")
        return self.output_norm(outputs + self.dropout(self.down(inner)))
