"""A composed source under any of the host's encoders.

The host hands its encoder a tensor and nothing else. So a batch's "src" holds each position's place
among the batch's distinct ones, from 1 with 0 for padding, and carries their `WordList` as an
attribute. The encoder is given the vectors in its place.
"""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from onmt_lmm.data.layout import WordList
from onmt_lmm.model.characters.composer import Composer

_ATTRIBUTE = "onmt_lmm_words"


def carrying(places: Tensor, words: WordList) -> Tensor:
    source = places.view_as(places)
    setattr(source, _ATTRIBUTE, words)
    return source


class _Composing(nn.ModuleList):
    """Takes the place of the host's tables. The units' table keeps its name in a checkpoint."""

    def compose(self, encoder: nn.Module, given: tuple) -> tuple:
        (table, composer), (source, *rest) = self, given
        words = getattr(source, _ATTRIBUTE)
        vectors = pad(composer(table(words.units), words), (0, 0, 1, 0))
        return embedding(source[..., 0], vectors), *rest

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors


def compose_source(encoder: nn.Module, hidden: int) -> None:
    table = encoder.embeddings.word_lut
    composing = _Composing([table, Composer(table.embedding_dim, hidden)])
    encoder.embeddings.make_embedding.emb_luts = composing
    encoder.register_forward_pre_hook(composing.compose)


def embedded(encoder: nn.Module, source: Tensor) -> Tensor:
    """The vectors (B, L, E) of what an encoder was given."""
    return source if source.is_floating_point() else encoder.embeddings.word_lut(source[..., 0])
