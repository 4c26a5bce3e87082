"""Hands a decoder's weights and a beam's state to the kernels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch

from onmt_lmm.data.layout import beginnings
from onmt_lmm.model.characters.head import Surroundings
from onmt_lmm.model.characters.lexicon import ROOT, Lexicon
from onmt_lmm.model.word_decoder import Previous, WordDecoder
from onmt_lmm.search.character_beam import BeamState, Candidate, CharacterBeam, transitions
from onmt_lmm.search.compiled import beam as kernels
from onmt_lmm.search.compiled import gru
from onmt_lmm.search.compiled.arithmetic import array, f32, gain_and_bias, in_threads, kernel
from onmt_lmm.search.compiled.head import Copying, Memory, Trie, child
from onmt_lmm.search.compiled.linear import for_search
from onmt_lmm.search.compiled.products import Matrix
from onmt_lmm.search.compiled.word_level import WordLevel
from onmt_lmm.search.credit import Credit
from onmt_lmm.text.inventory import UNKNOWN, Spelling

_POINTED, _RECALLED = (np.int64, f32, f32, np.int32, np.uint8), (np.int64, f32)
_USUAL_LENGTH = 4  # of a word, to judge whether a thread is worth starting


def _trie(lexicon: Lexicon | None) -> Trie:
    if lexicon is None:
        none = np.zeros(0, np.int64)
        return Trie(none, none, none, none, np.zeros((0, 0), f32), array(none), Matrix.of(None))
    tables = lexicon.initial, lexicon.symbol, lexicon.first_child, lexicon.child_count
    initial, symbol, first, count = (array(table, np.int64) for table in tables)
    rows, priors = map(array, lexicon.node_rows(torch.arange(len(symbol))))
    return Trie(initial, symbol, first, count, rows, priors, Matrix.of(lexicon.query))


@kernel
def _summed_rows(trie: Trie, has_row: np.ndarray, words: np.ndarray, size: int) -> np.ndarray:
    """The twin of `Lexicon.embed`, up to its last product."""
    sums = np.zeros((len(words), size), f32)
    for word in range(len(words)):
        node = ROOT
        for symbol in words[word]:
            node = child(trie, node, symbol)
            for i in range(size * has_row[node]):
                sums[word, i] += trie.rows[node, i]
    return sums


class CompiledDecoder:
    """A float32 decoder on a CPU, whose weights it copies."""

    def __init__(self, decoder: WordDecoder, generator: Any) -> None:
        self.decoder = decoder = for_search(decoder)
        speller, head, embedded = decoder.speller, decoder.head, decoder.characters.weight
        self.trie = _trie(head.lexicon)
        self.speller = kernels.Speller(
            array(speller.input(embedded)),
            Matrix.of(speller.feed),
            Matrix.of(speller.gru.recurrent),
            gain_and_bias(speller.norm),
            Matrix.of(generator),
            array(head.symbols.lower, np.int64),
        )
        self._bonus = self._push = Matrix.of(None)
        if head.pointer:
            bonus = head.pointer.bonus
            self._bonus = Matrix.packed(bonus.weight, bonus.bias + head.pointer.first_bonuses)
        if head.memory:
            self._push = Matrix.of(head.memory.push)
        if head.lexicon:
            self._has_row = array(head.lexicon.row > 0, np.bool_)
        sides = decoder.composer.rightward, decoder.composer.leftward
        self._sides = [(array(s.input(embedded)), Matrix.of(s.gru.recurrent)) for s in sides]

    def word_level(self) -> WordLevel | WordDecoder:
        return WordLevel(self.decoder) if WordLevel.knows(self.decoder) else self.decoder

    def compose(self, words: Sequence[Spelling]) -> Previous:
        """The twin of `WordDecoder.compose`."""
        symbols, first = np.fromiter(chain(*words), np.int64), beginnings(words)
        symbols[symbols >= len(self.speller.lower)] = UNKNOWN
        lengths = np.array([*map(len, words)], np.int64)
        ends = lengths.cumsum() - 1
        spans = (ends + 1 - lengths, ends), (ends, ends + 1 - lengths)
        last = [gru.last_states(*side, symbols, *span) for side, span in zip(self._sides, spans)]
        vectors = self.decoder.composer.output(torch.from_numpy(np.concatenate(last, 1)))
        if lexicon := self.decoder.head.lexicon:
            sums = _summed_rows(self.trie, self._has_row, first.numpy(), lexicon.rows.embedding_dim)
            vectors += lexicon.to_embedding(torch.from_numpy(sums))
        return Previous(vectors, first)

    def beam(self, *given: Any) -> CompiledBeam:
        return CompiledBeam(*given)

    def surroundings(self, around: Surroundings) -> tuple[Copying, Memory]:
        head = self.decoder.head
        pointed = around.pointed if head.pointer and around.pointed else [np.zeros((0, 0))] * 5
        recalled: Any = [np.zeros((0, 0, 0))] * 2
        if head.memory and around.recalled:
            recalled = around.recalled.beginnings.transpose(0, 1), around.recalled.likeness
        copying, memory = map(array, pointed, _POINTED), map(array, recalled, _RECALLED)
        return Copying._make([*copying, self._bonus]), Memory._make([*memory, self._push])


@dataclass
class CompiledBeam(CharacterBeam):
    """Its model is a `SpellerStepper`. It cannot be given words, and none can be barred."""

    credit: Credit | None = None

    def __call__(self, beam: BeamState) -> list[list[Candidate]]:
        model: Any = self.model
        compiled, sentences = model.compiled, len(beam.forced)
        owners, must_end = array(beam.owners, np.int64), array(beam.must_end, np.bool_)
        prefixes, patterns, scores = kernels.first_moves(
            array(beam.scores), owners, must_end, self.width, f32(self.margin)
        )
        vectors, around = model.words(beam.state, *map(torch.from_numpy, (prefixes, patterns)))
        owners, must_end = owners[prefixes], must_end[prefixes]
        may_end = (must_end | beam.may_end) & (patterns == 0)
        begun = array(vectors), scores, prefixes, owners
        copying, memory = compiled.surroundings(around)
        rules = self._rules(copying.bag.shape[1] or len(compiled.speller.lower), compiled.trie)
        given = compiled.speller, compiled.trie, copying, memory, rules
        found = kernels.Found(
            np.full((sentences, self.keep), -np.inf, f32),
            np.empty((sentences, self.keep, 2 + self.longest), np.int32),
            np.full(sentences, -np.inf, f32),
        )

        def spell(some: slice) -> None:
            start, end = owners.searchsorted([some.start, some.stop])
            if start < end:
                own = (part[start:end] for part in (*begun, may_end, must_end))
                kernels.spell(*given, kernels.Begun(*own), found)

        in_threads(spell, sentences, 3 * _USUAL_LENGTH * vectors.numel() * vectors.size(1))
        return self._candidates(found)

    def _rules(self, symbols: int, trie: Trie) -> kernels.Rules:
        if self.credit:
            credits, costs = array(self.credit.off_trie(symbols)), array(self.credit.on_trie)
        else:
            credits, costs = np.zeros(symbols, f32), np.zeros(len(trie.priors), f32)
        nats = map(f32, (self.reward, self.margin, self.grace))
        limits = self.width, self.longest, *nats
        return kernels.Rules._make([*limits, transitions(symbols), credits, costs])

    def _candidates(self, found: kernels.Found) -> list[list[Candidate]]:
        kept = found.scores > found.scores[:, :1] - f32(self.margin)
        owners, scores = kept.nonzero()[0], found.scores[kept]
        words = found.words[..., : 2 + found.words[..., 1][kept].max(initial=0)][kept]
        cuts = found.stopped[owners] > scores
        distinct: list[dict[tuple, Candidate]] = [{} for _ in kept]
        for owner, row, score, cut in zip(*(x.tolist() for x in (owners, words, scores, cuts))):
            key = row[0], tuple(row[2 : 2 + row[1]])
            distinct[owner].setdefault(key, Candidate(*key, score, cut))
        return [[*each.values()] for each in distinct]
