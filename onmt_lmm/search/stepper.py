"""A `WordDecoder`, one word and one symbol at a time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from onmt_lmm.data.layout import Grid
from onmt_lmm.model.characters.head import ByTerm
from onmt_lmm.model.characters.speller import SpellerInput
from onmt_lmm.model.characters.symbols import PartialWords
from onmt_lmm.model.latents import LatentOptions
from onmt_lmm.model.state import State
from onmt_lmm.model.word_decoder import WordDecoder, WordStates
from onmt_lmm.search.composing import WordCache
from onmt_lmm.search.interface import SymbolStep, WordStep
from onmt_lmm.text.inventory import START


@dataclass(frozen=True)
class _Begun:
    """What does not change while M words are spelled."""

    given: SpellerInput
    around: ByTerm


class _Spelling(NamedTuple):
    hidden: Tensor  # (M, H)
    words: Tensor  # (M,) each one's row of `given`
    partial: PartialWords
    begun: _Begun


class SpellerStepper:
    """A speller as a `SpellingModel`, whose words are their vectors and their surroundings.

    It keeps what it has computed from the weights, so they must not change.
    """

    def __init__(self, decoder: WordDecoder, generator: nn.Module) -> None:
        self.decoder, self.generator = decoder, generator
        self._projector = decoder.head.projector(generator)
        self._gates = decoder.speller.input(decoder.characters.weight)

    def vectors(self, words: State, prefixes: Tensor, patterns: Tensor) -> tuple[Tensor, ByTerm]:
        return words[0][prefixes], words[1]

    def begin(self, words: State, prefixes: Tensor, patterns: Tensor, grid: Grid) -> SymbolStep:
        vectors, around = self.vectors(words, prefixes, patterns)
        begun = _Begun(self.decoder.speller.prepare(vectors), around)
        rows = torch.arange(len(prefixes), device=prefixes.device)
        state = _Spelling(begun.given.first, rows, self.decoder.head.symbols.begin(prefixes), begun)
        return self._step(state, self._gates[START].expand(len(rows), -1), grid)

    def spell(self, state: _Spelling, symbols: Tensor, grid: Grid) -> SymbolStep:
        inventory = self.decoder.head.symbols
        state = state._replace(partial=inventory.extend(state.partial, symbols))
        return self._step(state, self._gates.index_select(0, inventory.known(symbols)), grid)

    def _step(self, state: _Spelling, gates: Tensor, grid: Grid) -> SymbolStep:
        speller, (hidden, words, partial, begun) = self.decoder.speller, state
        hidden = speller.step(gates, hidden, begun.given, words)
        outputs = speller.output(hidden, begun.given, words)
        projected = self._projector(self.decoder.attended(outputs, begun.around, grid))
        log_probs = self.decoder.head(projected, begun.around, partial)
        return SymbolStep(log_probs, state._replace(hidden=hidden))


class Stepper(SpellerStepper):
    """A decoder as a `WordModel`."""

    def __init__(
        self, decoder: WordDecoder, generator: nn.Module, features: Tensor | None = None
    ) -> None:
        super().__init__(decoder, generator)
        components = decoder.latents.tabulated() if decoder.latents else None
        self._options = LatentOptions(features=features, with_scale=False, components=components)
        self.features, self._composed = features, WordCache(decoder)

    def with_room(self, state: State, words: int) -> State:
        return self.decoder.with_room(state, words)

    def advance(self, memory: State, state: State, words: Tensor, grid: Grid) -> WordStep:
        state, found = self.decoder.step(self._composed(words), state, memory, self._options, grid)
        patterns = found.sample and found.sample.pattern_log_probs
        if patterns is None:
            patterns = torch.zeros(len(words), 1, device=words.device)
        assert found.attention is not None
        return WordStep(patterns, found.attention, found, state)

    def vectors(
        self, words: WordStates, prefixes: Tensor, patterns: Tensor
    ) -> tuple[Tensor, ByTerm]:
        chosen = patterns if self.features is None else None
        return self.decoder.word_vectors(words, prefixes, chosen), words.surroundings
