"""Hands the word level's weights and state to the kernels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, from_numpy

from onmt_lmm.data.layout import FIRST_WORD, Grid, beginnings
from onmt_lmm.model.attention import Merge, Source
from onmt_lmm.model.backbones.attentional_gru import AttentionalGRU, GRUState
from onmt_lmm.model.backbones.base import Attended
from onmt_lmm.model.characters.copying import CopySource, Pointed
from onmt_lmm.model.characters.head import Surroundings
from onmt_lmm.model.characters.memory import REMEMBERED, Recalled
from onmt_lmm.model.latents import LatentOptions, LatentSample, MixtureLatents
from onmt_lmm.model.state import State, select_rows
from onmt_lmm.model.word_decoder import Encoded, Previous, WordDecoder, WordStates
from onmt_lmm.search.compiled import is_ours, rereading, word_step
from onmt_lmm.search.compiled.arithmetic import array, by_rows, f32, gain_and_bias
from onmt_lmm.search.compiled.products import Matrix
from onmt_lmm.text.inventory import PAD

_USUAL_PRODUCTS = 5  # in a kernel, in squares of the width, to judge whether to start a thread


@dataclass(frozen=True)
class _Batch:
    """All of a batch's sentences. Kernels read the rows that they need, so none is ever copied."""

    lengths: np.ndarray
    backbone: Source
    sources: rereading.Sources
    copying: CopySource | None


class _Memory(NamedTuple):
    backbone: Source | None  # of one that has no kernel
    rows: Tensor  # in the batch, of the sentences that are still being searched
    batch: _Batch


def _matrices(part: torch.nn.Module | None, *names: str) -> list[Matrix]:
    return [Matrix.of(None if part is None else getattr(part, name)) for name in names]


def _word_gru(rnn: AttentionalGRU) -> word_step.WordGRU:
    feed, recurrent, merge = map(Matrix.of, (rnn.feed, rnn.gru.recurrent, rnn.merge.linear))
    query_norm, merge_norm = map(gain_and_bias, (rnn.query_norm, rnn.merge.norm))
    return word_step.WordGRU(feed, recurrent, query_norm, merge, merge_norm)


def _mixture(latents: MixtureLatents) -> word_step.Mixture:
    """The prior's last layer has the patterns in it."""
    assert latents.shortcut is not None
    (location, _, lemma), (prior, _, last) = latents.location, latents.prior
    both = torch.cat([torch.eye(len(latents.patterns)), 2 * latents.patterns - 1], 1)
    return word_step.Mixture(
        Matrix.of(location),
        Matrix.packed(torch.cat([lemma.weight, latents.shortcut.weight], 1), lemma.bias),
        Matrix.of(prior),
        Matrix.packed(both @ last.weight, both @ last.bias),
    )


def _merge(merge: Merge, latents: MixtureLatents) -> word_step.Merge:
    """Search spells with a component's own pattern, so what each adds to t is in a table."""
    (of_word, of_context), (count, features) = (
        merge.linear.weight.chunk(2, 1),
        latents.patterns.shape,
    )
    of_word, of_lemma = of_word + torch.eye(*of_word.shape), latents.word.weight[:, :-features]
    table = latents(torch.zeros(count, of_lemma.size(1)), latents.patterns)
    both = Matrix.packed(torch.cat([of_word @ of_lemma, of_context], 1), merge.linear.bias)
    return word_step.Merge(both, array(table @ of_word.T), gain_and_bias(merge.norm))


def _sources(second: Source | None, copying: CopySource | None, places: int) -> rereading.Sources:
    none, empty = np.zeros((0, 0, places, 0), f32), np.zeros((0, 0), np.int64)
    keys, values = (array(second.keys), array(second.values)) if second else (none, none)
    if copying is None:
        return rereading.Sources(keys, values, none, none, empty, empty, empty, empty, 0)
    tables = (array(table[:, None]) for table in (copying.keys, copying.members))
    indices = copying.codes, copying.occurrences, copying.symbols, copying.owners
    given = *tables, *(array(table, np.int64) for table in indices)
    return rereading.Sources._make([keys, values, *given, copying.width])


class WordLevel:
    """The twin of a `WordDecoder`'s `read`, `start`, `step` and `word_vectors`.

    A backbone other than our GRU, and latents other than a mixture, take their own steps.
    """

    def __init__(self, decoder: WordDecoder) -> None:
        rnn, latents, head = decoder.rnn, decoder.latents, decoder.head
        self._decoder, self._work = decoder, _USUAL_PRODUCTS * decoder.shape.hidden**2
        self._gru = _word_gru(rnn) if isinstance(rnn, AttentionalGRU) and is_ours(rnn) else None
        self._mixture = self._merge = self._memory = None
        if isinstance(latents, MixtureLatents) and is_ours(latents) and decoder.merge:
            self._mixture, self._merge = _mixture(latents), _merge(decoder.merge, latents)
        lower = array(head.symbols.lower, np.int64)
        if head.memory:
            layers = _matrices(head.memory, "context", "key", "query")
            self._memory = word_step.Memory._make([*layers, lower])
        layers = _matrices(decoder.rereader, "query", "output")
        layers += _matrices(decoder.coverage, "progress", "gates") + _matrices(
            head.pointer, "query"
        )
        self._rereading = rereading.Layers._make([*layers, lower])

    @staticmethod
    def knows(decoder: WordDecoder) -> bool:
        usual = type(decoder) is WordDecoder and decoder.shape.attend_first and decoder.shape.norm
        return usual and is_ours(decoder.rereader, decoder.coverage, decoder.merge)

    def read(self, encoded: Encoded) -> _Memory:
        whole = self._decoder.read(encoded)
        source, (count, places, _) = whole.backbone, encoded.memory.shape
        sources = _sources(whole.cross_attention, whole.copying, places)
        batch = _Batch(array(encoded.lengths, np.int64), source, sources, whole.copying)
        return _Memory(None if self._gru else source, torch.arange(count), batch)

    def start(self, memory: _Memory) -> State:
        """The backbone's state, and the pasts of `reread` and of `recall`."""
        count, sources, recalled = len(memory.rows), memory.batch.sources, []
        sizes = sources.codes.shape[1], *[sources.keys.shape[2]] * 2
        if self._memory:
            depth, size = beginnings([FIRST_WORD]).size(1), len(self._memory.key.bias)
            recalled.append(torch.full((count, depth + 1, REMEMBERED), PAD))
            recalled += [torch.zeros(count, REMEMBERED, size)] * 2
        first = self._decoder.rnn.start(select_rows(memory.batch.backbone, memory.rows))
        return first, (*(torch.zeros(count, size) for size in sizes),), (*recalled,)

    def step(
        self,
        previous: Previous,
        inputs: Tensor,
        state: State,
        memory: _Memory,
        options: LatentOptions,
        grid: Grid,
    ) -> tuple[State, WordStates]:
        (backbone, covered, said), batch = state, memory.batch
        rows = memory.rows.numpy()[grid.places.numpy() // grid.shape[1]]
        where, first = (rows, batch.lengths[rows]), previous.beginnings.numpy()
        if self._gru:
            shared = self._gru, *(array(table)[:, None] for table in batch.backbone[:2])
            own = map(array, (inputs, *backbone))
            hidden, *found = by_rows(word_step.attend, shared, (*where, *own), self._work)
            backbone, attended = GRUState(hidden, found[0]), Attended(*found)
        else:
            assert memory.backbone
            rnn = self._decoder.rnn
            backbone, attended = rnn.step(inputs, backbone, memory.backbone, grid, None)

        own = map(array, (attended.vector, attended.context, *covered))
        vector, context, weights, bag, *covered = by_rows(
            rereading.reread, (self._rereading, batch.sources), (*where, first, *own), self._work
        )
        pointed = recalled = None
        if copying := batch.copying:
            tables = copying.symbols, copying.before, copying.starts
            symbols, before, starts = (from_numpy(table.numpy()[rows]) for table in tables)
            pointed = Pointed(symbols, weights, bag, before, starts)
        if self._memory:
            given = array(previous.vectors), first, *(x.numpy() for x in (vector, context, *said))
            likeness, *said = by_rows(word_step.recall, (self._memory,), given, 0)
            recalled = Recalled(said[0].transpose(0, 1), likeness)
        sample, around = self._draw(vector, options), Surroundings(pointed, recalled)
        words = WordStates(vector, context, sample, attended.weights, around)
        return (backbone, (*covered,), (*said,)), words

    def _draw(self, vectors: Tensor, options: LatentOptions) -> LatentSample | None:
        """The kernel leaves out what search does not read: the likeliest features and the scale."""
        if self._mixture is None or options.features is not None:
            latents = self._decoder.latents
            return None if latents is None else latents.draw(vectors, options)
        lemmas, scores = by_rows(word_step.draw, (self._mixture,), (vectors.numpy(),), self._work)
        unread: Any = None
        return LatentSample(lemmas, unread, lemmas, unread, pattern_log_probs=scores)

    def word_vectors(self, words: WordStates, rows: Tensor, patterns: Tensor | None) -> Tensor:
        if self._merge is None or patterns is None or words.sample is None:
            return self._decoder.word_vectors(words, rows, patterns)
        own = words.sample.lemma.numpy(), words.context.numpy()
        chosen = array(rows, np.int64), array(patterns, np.int64)
        return from_numpy(word_step.word_vectors(self._merge, *own, *chosen))
