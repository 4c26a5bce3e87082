"""A `WordDecoder`, one word and one symbol at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from onmt_lmm.data.layout import Grid, WordList
from onmt_lmm.model.characters.speller import SpellerInput
from onmt_lmm.model.latents import LatentOptions
from onmt_lmm.model.state import State, select_rows
from onmt_lmm.model.word_decoder import DecoderMemory, Encoded, WordDecoder, WordStates
from onmt_lmm.search.interface import SymbolStep, WordStep
from onmt_lmm.text.inventory import Spelling

_CACHED_WORDS = 8192  # each takes three times the hidden size


class _PartialWords(NamedTuple):
    hidden: Tensor  # (M, H)
    words: Tensor  # (M,) each one's row of `given`
    given: SpellerInput


@dataclass(frozen=True)
class _Prefixes:
    sentences: np.ndarray  # those that are still being searched
    memory: DecoderMemory  # with a row for each of them
    backbone: State  # with a row for each prefix
    next_words: WordStates | None = None


class SpellerStepper:
    """A decoder's speller as a `SpellingModel`, whose state is the prefixes' word vectors."""

    def __init__(self, decoder: WordDecoder, generator: nn.Module) -> None:
        self.device = decoder.characters.weight.device
        self._decoder, self._generator = decoder, generator
        self._projected = decoder.speller.input(decoder.characters.weight)

    def _vectors(self, state: State, prefixes: Tensor, patterns: Tensor) -> Tensor:
        return state[prefixes]

    def begin(self, state: State, prefixes: Tensor, patterns: Tensor) -> _PartialWords:
        given = self._decoder.speller.prepare(self._vectors(state, prefixes, patterns))
        return _PartialWords(given.first, torch.arange(len(prefixes), device=self.device), given)

    def spell(self, state: _PartialWords, symbols: Tensor) -> SymbolStep:
        speller, gates = self._decoder.speller, self._projected.index_select(0, symbols)
        hidden = speller.step(gates, state.hidden, state.given, state.words)
        outputs = speller.output(hidden, state.given, state.words)
        log_probs = self._decoder.head(self._generator, outputs)
        return SymbolStep(log_probs, state._replace(hidden=hidden))


class Stepper(SpellerStepper):
    """A decoder as a `WordModel`. It caches composed words, so the weights must not change."""

    def __init__(
        self, decoder: WordDecoder, generator: nn.Module, features: Tensor | None = None
    ) -> None:
        super().__init__(decoder, generator)
        self._options = LatentOptions(features=features, with_scale=False)
        self._cache: dict[Spelling, Tensor] = {}

    def start(self, encoded: Encoded) -> _Prefixes:
        if len(self._cache) > _CACHED_WORDS:
            self._cache.clear()
        memory = self._decoder.read(encoded)
        first = self._decoder.rnn.start(memory.backbone)
        return _Prefixes(np.arange(len(encoded.lengths)), memory, first)

    def _inputs(self, words: Sequence[Spelling]) -> Tensor:
        if new := [word for word in dict.fromkeys(words) if word not in self._cache]:
            vectors = self._decoder.compose(WordList.of(new).to(self.device))
            self._cache.update(zip(new, self._decoder.rnn.project(vectors)))
        return torch.stack([self._cache[word] for word in words])

    def advance(
        self,
        state: State,
        sentences: Sequence[int],
        parents: Sequence[int],
        words: Sequence[Spelling],
    ) -> WordStep:
        (going, rows), memory = np.unique(sentences, return_inverse=True), state.memory
        if len(going) < len(state.sentences):
            left = torch.from_numpy(state.sentences.searchsorted(going))
            memory = select_rows(memory, left.to(self.device))
        before = select_rows(state.backbone, torch.tensor(parents, device=self.device))
        grid = Grid.of(rows).to(self.device)
        after, found = self._decoder.step(self._inputs(words), before, memory, self._options, grid)
        patterns = found.sample and found.sample.pattern_log_probs
        if patterns is None:
            patterns = torch.zeros(len(words), 1, device=self.device)
        assert found.attention is not None
        return WordStep(patterns, found.attention, _Prefixes(going, memory, after, found))

    def _vectors(self, state: State, prefixes: Tensor, patterns: Tensor) -> Tensor:
        chosen = patterns if self._options.features is None else None
        return self._decoder.word_vectors(state.next_words, prefixes, chosen)
