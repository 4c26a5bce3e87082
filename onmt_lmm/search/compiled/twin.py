"""Hands a decoder's weights and a beam's choices to the kernels, if a probe shows them to fit."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np
import torch

from onmt_lmm.model.characters.head import ByTerm
from onmt_lmm.model.characters.lexicon import Lexicon
from onmt_lmm.model.characters.speller_attention import SpellerAttention
from onmt_lmm.search import probe
from onmt_lmm.search.character_beam import Choices, Found, first_moves, grammar, row_numbers
from onmt_lmm.search.compiled import beam as kernels
from onmt_lmm.search.compiled.attention import Attention, Source
from onmt_lmm.search.compiled.head import Copying, Memory, Trie
from onmt_lmm.search.compiled.kernels import array, f32, in_threads
from onmt_lmm.search.compiled.linear import for_search
from onmt_lmm.search.compiled.products import Matrix
from onmt_lmm.search.compiled.speller import Speller
from onmt_lmm.search.goals import Beam
from onmt_lmm.search.stepper import Stepper
from onmt_lmm.text.inventory import PAD, START

_USUAL_LENGTH = 4  # of a word, to judge whether a thread is worth starting
_SENTENCES_AT_ONCE = 24  # whose partial words stay in the cache


def _indices(*tables: Any) -> list[np.ndarray]:
    return [array(table, np.int64) for table in tables]


def _trie(lexicon: Lexicon | None) -> Trie:
    if lexicon is None:
        return Trie._make([*_indices(*np.zeros((6, 0))), np.zeros((0, 0), f32), np.zeros(0, f32)])
    tables = (getattr(lexicon, name) for name in Trie._fields[:6])
    rows = lexicon.node_rows(torch.arange(len(lexicon.row)))
    return Trie._make([*_indices(*tables), *map(array, rows)])


def _norm(norm: Any) -> np.ndarray:
    return np.zeros((0, 0), f32) if norm is None else array(torch.stack([norm.weight, norm.bias]))


def _attention(part: SpellerAttention | None) -> Attention:
    layers = (getattr(part, name) if part else None for name in Attention._fields[:4])
    norms = [_norm(part.norm), _norm(part.output_norm)] if part else np.zeros((0, 0, 0))
    return Attention._make([*map(Matrix.of, layers), np.array(norms, f32)])


def _speller(stepper: Stepper) -> Speller:
    speller, head = stepper.decoder.speller, stepper.decoder.head
    terms, symbols = (head.lexicon, head.pointer, head.memory), head.symbols
    layers: list[Any] = [stepper.generator, *(term.projection for term in terms if term)]
    sizes = (len(term.projection.bias) if term else 0 for term in terms)
    columns = [*accumulate(sizes, initial=symbols.size)]
    weight, bias = (torch.cat([getattr(x, name) for x in layers]) for name in ("weight", "bias"))
    if head.pointer:
        bias[columns[1] : columns[2]] += head.pointer.first_bonuses
    rows = torch.stack([symbols.first_rows, symbols.later_rows])
    return Speller._make(
        [
            array(speller.input(stepper.decoder.characters.weight)),
            *map(Matrix.of, (speller.feed, speller.gru.recurrent)),
            _norm(speller.norm),
            _attention(stepper.decoder.speller_attention),
            Matrix.packed(weight, bias),
            *_indices(np.array(columns)),
            _trie(head.lexicon),
            *_indices(symbols.inputs, symbols.lower, rows, symbols.shifts, symbols.factors),
        ]
    )


def _surroundings(around: ByTerm) -> tuple[Source, Copying, Memory]:
    """What a model lacks is empty, with as many dimensions."""
    none, tables = np.zeros((0,) * 4), (np.zeros((0,) * size) for size in (1, 2, 2, 3))
    source = around["source"].source if "source" in around else [none] * 3
    said, gates = around.get("memory", (none, np.zeros((0,) * 3)))
    if pointed := around.get("pointer"):
        tables = (each for each in (*pointed[:2], pointed.source.symbols, pointed.source.before))
    copying = Copying._make(map(array, tables, (np.int64, f32, np.int64, np.int64)))
    return Source._make(map(array, source)), copying, Memory(array(said, np.int64), array(gates))


class Twin:
    """A float32 decoder on a CPU, with its weights packed."""

    def __init__(self, plain: Stepper) -> None:
        self.stepper = Stepper(for_search(plain.decoder), plain.generator, plain.features)
        self._speller = _speller(self.stepper)

    @classmethod
    def of(cls, plain: Stepper) -> Twin | None:
        """None for a model that the kernels compute otherwise than torch does."""
        try:
            twin = cls(plain)
            found = probe.log_probs(twin.stepper, twin.next_words)
        except (AttributeError, TypeError, ValueError, RuntimeError):
            return None  # It has layers of another kind, or of another size.
        return twin if np.allclose(found, probe.log_probs(plain), 1e-4, 2e-3) else None

    def next_words(self, beam: Beam, choices: Choices, longest: int, replay: object) -> Found:
        """What `CharacterBeam` finds, unless it samples."""
        scores, prefixes, patterns = map(torch.Tensor.numpy, first_moves(choices, beam))
        owners, _ = begun = (scores > -np.inf).nonzero()
        prefixes, patterns, rules = prefixes[begun], patterns[begun], choices.rules
        rows = row_numbers(choices.grid).numpy()[owners, prefixes]
        vectors, around = self.stepper.vectors(
            choices.words, *map(torch.from_numpy, (rows, patterns))
        )
        first = np.where(patterns == 0, rules.first.numpy()[owners, prefixes], START)
        moves = array(vectors), scores[begun], *_indices(owners, prefixes, rows, first)
        model = self._speller, *_surroundings(around)
        width = around["pointer"].source.width if "pointer" in around else len(self._speller.gates)
        sentences, none = len(scores), np.zeros((0, 0, 0))
        given = (
            (rules.seeds, np.zeros(sentences)),
            (rules.allowed, np.zeros(0)),
            (rules.barred, none),
        )
        tables = _indices(rules.in_a_row, *(empty if own is None else own for own, empty in given))
        limits = beam.partial_words, longest, f32(beam.pruning), grammar(width), *tables
        found = kernels.Found(
            np.full((sentences, beam.prefixes), -np.inf, f32),
            np.empty((sentences, beam.prefixes, longest), np.int32),
            np.zeros((sentences, beam.prefixes, 2), np.int64),
            np.full(sentences, -np.inf, f32),
        )

        def spell(some: slice) -> None:
            start, end = owners.searchsorted([some.start, some.stop])
            if start < end:
                own = kernels.Begun._make(part[start:end] for part in moves)
                kernels.spell(*model, kernels.Rules._make(limits), own, found)

        work = 3 * _USUAL_LENGTH * vectors.numel() * vectors.size(1)
        in_threads(spell, sentences, work, _SENTENCES_AT_ONCE)
        lengths = found.facts[..., 1:]
        words = found.words[..., : max(1, lengths.max())]
        words = np.where(np.arange(words.shape[2]) < lengths, words, np.int64(PAD)).astype(np.int64)
        return Found._make(
            map(torch.from_numpy, (found.scores, words, found.facts[..., 0], found.stopped))
        )
