"""The word level's layers for search on a CPU. Each overrides methods of its plain twin."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, from_numpy, nn

from onmt_lmm.data.layout import Grid
from onmt_lmm.model.attention import CrossAttention, Source
from onmt_lmm.model.backbones.attentional_gru import AttentionalGRU
from onmt_lmm.model.characters.copying import CopySource, Pointed, Pointer
from onmt_lmm.model.characters.memory import REMEMBERED, Recalled, WordMemory
from onmt_lmm.model.characters.symbols import Symbols
from onmt_lmm.model.coverage import Coverage
from onmt_lmm.model.latents import LatentSample, MixtureLatents
from onmt_lmm.model.state import Past
from onmt_lmm.search.compiled import attention
from onmt_lmm.search.compiled.arithmetic import array, f32
from onmt_lmm.search.compiled.attention import dots, mixed, softmax
from onmt_lmm.search.compiled.linear import PackedLinear
from onmt_lmm.text.inventory import PAD, START


def _rows(grid: Grid) -> np.ndarray:
    return grid.places.numpy() // grid.shape[1]


def _lengths(padding: Tensor) -> np.ndarray:
    return padding.size(-1) - padding.numpy().sum(-1, np.int64).ravel()


def _times(layer: Any, x: Tensor | np.ndarray) -> np.ndarray:
    return layer.times(array(x))


class _GRU(AttentionalGRU):
    def attend(self, queries: Tensor, source: Source, grid: Grid | None) -> tuple[Tensor, Tensor]:
        rows = _rows(grid) if grid else np.arange(len(queries))
        keys, values = array(source.keys)[:, None], array(source.values)[:, None]
        lengths = _lengths(source.padding)[rows]
        weights = softmax(dots(array(queries)[:, None], keys, rows, lengths, 1.0), lengths)
        return from_numpy(mixed(weights, values, rows, lengths)[:, 0]), from_numpy(weights[:, 0])


class _CrossAttention(CrossAttention):
    def scores(self, vectors: Tensor, source: Source, grid: Grid) -> Tensor:
        rows, queries = _rows(grid), _times(self.query, vectors)
        queries, lengths = queries.reshape(len(rows), self.heads, -1), _lengths(source.padding)
        scale = queries.shape[2] ** -0.5
        return from_numpy(dots(queries, array(source.keys), rows, lengths[rows], scale))

    def forward(self, scores: Tensor, source: Source, grid: Grid) -> Tensor:
        rows = _rows(grid)
        lengths = _lengths(source.padding)[rows]
        found = mixed(softmax(array(scores), lengths), array(source.values), rows, lengths)
        return from_numpy(_times(self.output, found.reshape(len(rows), -1)))


class _Coverage(Coverage):
    def forward(
        self, vectors: Tensor, scores: Tensor, padding: Tensor, copied: Tensor | None, past: Past
    ) -> tuple[Tensor, Tensor]:
        given, lengths, (count, heads, size) = array(scores), _lengths(padding), scores.shape
        paid = from_numpy(softmax(given, lengths).sum(1) / f32(heads))
        total, last = array(past.total(paid)), array(past.window(paid, 2).numpy()[:, 1])
        told = array(vectors) + _times(self.progress, attention.progress(total, last, lengths))
        known = np.zeros((count, 0, size), f32) if copied is None else array(copied)
        features = attention.coverage_features(total, last, known)[:, 0]
        gates = _times(self.gates, told).reshape(count, heads, -1)
        return from_numpy(told), from_numpy(given + gates @ features)


class _CopySource(CopySource):
    def at_positions(self, values: Tensor, grid: Grid) -> Tensor:
        rows, members = _rows(grid), array(self.members)[:, None]
        found = dots(array(values), members, rows, np.full(len(rows), members.shape[2]), 1.0)
        return from_numpy(np.minimum(found, 1))


class _Pointer(Pointer):
    def read(self, *given: Any) -> CopySource:
        return _CopySource(*super().read(*given))

    def copied(
        self, previous: Tensor, source: CopySource, symbols: Symbols, grid: Grid, past: Past
    ) -> Tensor:
        rows, codes = _rows(grid), attention.codes(array(previous, np.int64), symbols.lower.numpy())
        same = (source.codes.numpy()[rows] == codes).astype(f32)
        used = (past.total(from_numpy(same)).numpy() + same) / source.occurrences.numpy()[rows]
        both = np.zeros((len(rows), 2, same.shape[1]), f32)
        both[:, 0], both[:, 1, 1:] = np.minimum(used, 1), same[:, :-1]
        return from_numpy(both)

    def point(
        self,
        vectors: Tensor,
        source: CopySource,
        padding: Tensor,
        copied: Tensor,
        head_scores: Tensor | None,
        grid: Grid,
    ) -> Pointed:
        rows, keys, size = _rows(grid), array(source.keys)[:, None], source.keys.size(2)
        both, lengths = _times(self.query, vectors)[:, None], _lengths(padding)[rows]
        scores, gates = (
            dots(array(both[..., :size]), keys, rows, lengths, size**-0.5),
            both[..., size:],
        )
        if head_scores is not None:
            scores += ((1 + gates[..., 2:]) / head_scores.size(1)) @ head_scores.numpy()
        on_words = mixed(softmax(scores, lengths), array(source.members)[:, None], rows, lengths)
        on_words *= np.exp(np.minimum(gates[..., :2] @ copied.numpy(), 20))
        symbols, owners = array(source.symbols, np.int64), array(source.owners, np.int64)
        weights, bag = attention.on_symbols(on_words[:, 0], symbols, owners, rows, source.width)
        before, starts = source.before.numpy()[rows], source.starts.numpy()[rows]
        return Pointed._make(map(from_numpy, (symbols[rows], weights, bag, before, starts)))


class _WordMemory(WordMemory):
    def recall(
        self,
        previous: Tensor,
        beginnings: Tensor,
        vectors: Tensor,
        contexts: Tensor,
        symbols: Symbols,
        past: Past,
    ) -> Recalled:
        def unit(layer: nn.Module, x: Tensor) -> np.ndarray:
            return attention.normalised(_times(layer, x))

        def window(values: np.ndarray, size: int) -> np.ndarray:
            return past.window(from_numpy(values), size).numpy()

        word, lower = beginnings.numpy().copy(), symbols.lower.numpy()
        first = word[:, 0]
        word[:, 0] = np.where(first < len(lower), lower.take(first, mode="clip"), first)
        said = window(word, REMEMBERED)
        table = np.full((word.shape[1] + 1, len(word), REMEMBERED), PAD, np.int64)
        np.copyto(table[:-1], said.transpose(2, 0, 1), where=said[..., 0] > START)
        places = window(context := unit(self.context, contexts), REMEMBERED + 1)[:, 1:]
        keys = window(unit(self.key, previous), REMEMBERED)
        likeness = places @ context[..., None], keys @ unit(self.query, vectors)[..., None]
        return Recalled(from_numpy(table), from_numpy(np.stack(likeness, 1)[..., 0]))


class _MixtureLatents(MixtureLatents):
    """Search spells with a component's own pattern, so what each adds to t is in a table."""

    @cached_property
    def _tables(self) -> tuple[np.ndarray, PackedLinear, PackedLinear]:
        """That table, the lemma's part of t, and the prior's last layer with the patterns in it."""
        (count, features), last = self.patterns.shape, self.prior[-1]
        lemmas = self.patterns.new_zeros(count, self.word.in_features - features)
        both = torch.cat([torch.eye(count), 2 * self.patterns - 1], 1)
        return (
            array(self(lemmas, self.patterns)),
            PackedLinear.of(self.word.weight[:, :-features]),
            PackedLinear.of(both @ last.weight, both @ last.bias),
        )

    def _features(self, both: Tensor, sample: bool) -> tuple[Tensor, None, Tensor]:
        logits = _times(self._tables[2], np.tanh(_times(self.prior[0], both)))
        likeliest = self.patterns.numpy()[logits.argmax(1)]
        return from_numpy(likeliest), None, from_numpy(logits).log_softmax(1)

    def spelled(self, sample: LatentSample, rows: Tensor, patterns: Tensor | None) -> Tensor:
        if patterns is None:
            return super().spelled(sample, rows, patterns)
        table, word, _ = self._tables
        lemmas = sample.lemma.numpy()[rows.numpy()]
        return from_numpy(_times(word, lemmas) + table[patterns.numpy()])


_TWINS = {
    each.__base__: each
    for each in (_GRU, _CrossAttention, _Coverage, _Pointer, _WordMemory, _MixtureLatents)
}


def for_search(module: Any) -> Any:
    """A float32 module's copy, with the twin of each part that has one. A subclass has none."""
    if type(module) is nn.Linear:
        return PackedLinear(module)
    twin = copy.copy(module)
    twin.training = False
    twin._modules = {
        name: None if part is None else for_search(part) for name, part in module._modules.items()
    }
    if all(
        isinstance(each, PackedLinear) for each in twin.children() if isinstance(each, nn.Linear)
    ):
        twin.__class__ = _TWINS.get(type(module), type(module))
    return twin
