"""A composed source under any of the host's encoders, which are given vectors in place of ids."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from onmt_lmm.data.batches import ComposedSource
from onmt_lmm.model.characters.composer import Composer


class _Composing(nn.ModuleList):
    """Takes the place of the host's tables. The units' table keeps its name in a checkpoint."""

    def compose(self, encoder: nn.Module, given: tuple) -> tuple:
        (table, composer), (source, *rest) = self, given
        vectors = pad(composer(table(source.words.units), source.words), (0, 0, 1, 0))
        return embedding(source.places[..., 0], vectors), *rest

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors


def _with_places(init_state: Callable[..., None], source: ComposedSource, *rest: Any) -> None:
    """The host's decoders take a tensor for the source, though they read only its shape."""
    init_state(source.places, *rest)


def compose_source(model: nn.Module, hidden: int) -> None:
    table = model.encoder.embeddings.word_lut
    composing = _Composing([table, Composer(table.embedding_dim, hidden)])
    model.encoder.embeddings.make_embedding.emb_luts = composing
    model.encoder.register_forward_pre_hook(composing.compose)
    model.decoder.init_state = partial(_with_places, model.decoder.init_state)


def embedded(encoder: nn.Module, source: Tensor) -> Tensor:
    """The vectors (B, L, E) of what an encoder was given."""
    return source if source.is_floating_point() else encoder.embeddings.word_lut(source[..., 0])
