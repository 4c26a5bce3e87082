"""A `WordDecoder`, one word and one symbol at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from onmt_lmm.data.layout import Grid, WordList, beginnings
from onmt_lmm.model.characters.head import Spelt, Surroundings
from onmt_lmm.model.characters.speller import SpellerInput
from onmt_lmm.model.latents import LatentOptions
from onmt_lmm.model.state import State, select_rows
from onmt_lmm.model.word_decoder import DecoderMemory, Encoded, Previous, WordDecoder, WordStates
from onmt_lmm.search.interface import SymbolStep, WordStep
from onmt_lmm.text.inventory import Spelling

_CACHED_WORDS = 8192  # each takes four times the hidden size


class _PartialWords(NamedTuple):
    hidden: Tensor  # (M, H)
    words: Tensor  # (M,) each one's row of `given`
    given: SpellerInput
    spelt: Spelt
    around: Surroundings


@dataclass(frozen=True)
class _Prefixes:
    sentences: np.ndarray  # those that are still being searched
    memory: DecoderMemory  # with a row for each of them
    decoder: State  # with a row for each prefix
    next_words: WordStates | None = None


class SpellerStepper:
    """A decoder's speller as a `SpellingModel`, whose state is word vectors and surroundings."""

    def __init__(self, decoder: WordDecoder, generator: nn.Module) -> None:
        self.device = decoder.characters.weight.device
        self._decoder, self._generator = decoder, generator
        self._projected = decoder.speller.input(decoder.characters.weight)

    def _words(
        self, state: State, prefixes: Tensor, patterns: Tensor
    ) -> tuple[Tensor, Surroundings]:
        return state[0][prefixes], state[1]

    def begin(self, state: State, prefixes: Tensor, patterns: Tensor) -> _PartialWords:
        vectors, around = self._words(state, prefixes, patterns)
        given, words = self._decoder.speller.prepare(vectors), torch.arange(len(prefixes))
        return _PartialWords(given.first, words.to(self.device), given, Spelt(prefixes), around)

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
        self._cache: dict[Spelling, Tensor] = {}

    def start(self, encoded: Encoded, sentences: Sequence[int] | None = None) -> _Prefixes:
        """For all the sentences, or for these, of which some may be the same."""
        if len(self._cache) > _CACHED_WORDS:
            self._cache.clear()
        rows = torch.tensor(sentences or range(len(encoded.lengths)), device=self.device)
        memory = select_rows(self._decoder.read(encoded), rows)
        return _Prefixes(np.arange(len(rows)), memory, self._decoder.start(memory))

    def _inputs(self, words: Sequence[Spelling]) -> tuple[Previous, Tensor]:
        if new := [word for word in dict.fromkeys(words) if word not in self._cache]:
            listed = WordList.of(new).to(self.device), beginnings(new).to(self.device)
            vectors = self._decoder.compose(*listed)
            self._cache.update(
                zip(new, torch.cat([vectors, self._decoder.rnn.project(vectors)], 1))
            )
        both, size = torch.stack([self._cache[w] for w in words]), self._decoder.shape.embedding
        return Previous(both[:, :size], beginnings(words).to(self.device)), both[:, size:]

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
        before = select_rows(state.decoder, torch.tensor(parents, device=self.device))
        grid = Grid.of(rows).to(self.device)
        after, found = self._decoder.step(*self._inputs(words), before, memory, self._options, grid)
        patterns = found.sample and found.sample.pattern_log_probs
        if patterns is None:
            patterns = torch.zeros(len(words), 1, device=self.device)
        assert found.attention is not None
        return WordStep(patterns, found.attention, _Prefixes(going, memory, after, found))

    def _words(
        self, state: State, prefixes: Tensor, patterns: Tensor
    ) -> tuple[Tensor, Surroundings]:
        chosen = patterns if self._options.features is None else None
        vectors = self._decoder.word_vectors(state.next_words, prefixes, chosen)
        return vectors, state.next_words.surroundings
