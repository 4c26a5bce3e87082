"""A `WordDecoder`, one word and one symbol at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from onmt_lmm.data.layout import Grid, to_device
from onmt_lmm.model.characters.head import Spelt, Surroundings
from onmt_lmm.model.characters.speller import SpellerInput
from onmt_lmm.model.latents import LatentOptions
from onmt_lmm.model.state import State, select_rows
from onmt_lmm.model.word_decoder import Encoded, WordDecoder, WordStates
from onmt_lmm.search.compiled import is_ours
from onmt_lmm.search.interface import SymbolStep, WordStep
from onmt_lmm.search.word_cache import WordCache
from onmt_lmm.text.inventory import Spelling


class _PartialWords(NamedTuple):
    hidden: Tensor  # (M, H)
    words: Tensor  # (M,) each one's row of `given`
    given: SpellerInput
    spelt: Spelt
    around: Surroundings


@dataclass(frozen=True)
class _Prefixes:
    sentences: np.ndarray  # those that are still being searched
    memory: State  # with a row for each of them
    decoder: State  # with a row for each prefix
    next_words: WordStates | None = None


def _has_kernels(decoder: WordDecoder, generator: nn.Module) -> bool:
    return (
        isinstance(generator, nn.Linear)
        and generator.weight.dtype == torch.float32
        and type(decoder).compose is WordDecoder.compose
        and is_ours(decoder.characters, decoder.composer, decoder.speller, decoder.head, generator)
    )


class SpellerStepper:
    """A decoder's speller as a `SpellingModel`, whose state is word vectors and surroundings."""

    def __init__(self, decoder: WordDecoder, generator: nn.Module) -> None:
        self.device = decoder.characters.weight.device
        self.compiled = None
        if self.device.type == "cpu" and _has_kernels(decoder, generator):
            from onmt_lmm.search.compiled.decoder import CompiledDecoder  # Numba is slow to import.

            self.compiled = CompiledDecoder(decoder, generator)
            decoder = self.compiled.decoder
        self._decoder, self._generator = decoder, generator
        self._projected = decoder.speller.input(decoder.characters.weight)

    def words(
        self, state: State, prefixes: Tensor, patterns: Tensor
    ) -> tuple[Tensor, Surroundings]:
        return state[0][prefixes], state[1]

    def begin(self, state: State, prefixes: Tensor, patterns: Tensor) -> _PartialWords:
        vectors, around = self.words(state, prefixes, patterns)
        given = self._decoder.speller.prepare(vectors)
        words = torch.arange(len(prefixes), device=self.device)
        return _PartialWords(given.first, words, given, Spelt(prefixes), around)

    def spell(self, state: _PartialWords, symbols: Tensor) -> SymbolStep:
        speller, head = self._decoder.speller, self._decoder.head
        gates = self._projected.index_select(0, head.symbols.known(symbols))
        hidden = speller.step(gates, state.hidden, state.given, state.words)
        outputs = speller.output(hidden, state.given, state.words)
        spelt = head.follow(state.spelt, state.around, symbols)
        log_probs = head(self._generator, outputs, state.around, spelt)
        return SymbolStep(log_probs, state._replace(hidden=hidden, spelt=spelt))


class Stepper(SpellerStepper):
    """A decoder as a `WordModel`. It caches composed words, so the weights must not change."""

    def __init__(
        self, decoder: WordDecoder, generator: nn.Module, features: Tensor | None = None
    ) -> None:
        super().__init__(decoder, generator)
        self._options = LatentOptions(features=features, with_scale=False)
        self._cache = WordCache(self._decoder, self.compiled.compose if self.compiled else None)
        self._level: Any = self.compiled.word_level() if self.compiled else decoder

    def start(self, encoded: Encoded, sentences: Sequence[int] | None = None) -> _Prefixes:
        """For all the sentences, or for these, of which some may be the same."""
        (rows,) = to_device(self.device, np.array(sentences or range(len(encoded.lengths))))
        memory = select_rows(self._level.read(encoded), rows)
        return _Prefixes(np.arange(len(rows)), memory, self._level.start(memory))

    def advance(
        self,
        state: State,
        sentences: Sequence[int],
        parents: Sequence[int],
        words: Sequence[Spelling],
    ) -> WordStep:
        (going, rows), memory = np.unique(sentences, return_inverse=True), state.memory
        tables, places = self._cache.find(words)
        indices = state.sentences.searchsorted(going), np.array(parents), places
        left, order, cached, grid = to_device(self.device, *indices, Grid.of(rows))
        if len(going) < len(state.sentences):
            memory = select_rows(memory, left)
        (previous, inputs), before = select_rows(tables, cached), select_rows(state.decoder, order)
        after, found = self._level.step(previous, inputs, before, memory, self._options, grid)
        patterns = found.sample and found.sample.pattern_log_probs
        if patterns is None:
            patterns = torch.zeros(len(words), 1, device=self.device)
        assert found.attention is not None
        return WordStep(patterns, found.attention, _Prefixes(going, memory, after, found))

    def words(
        self, state: State, prefixes: Tensor, patterns: Tensor
    ) -> tuple[Tensor, Surroundings]:
        chosen = patterns if self._options.features is None else None
        vectors = self._level.word_vectors(state.next_words, prefixes, chosen)
        return vectors, state.next_words.surroundings
