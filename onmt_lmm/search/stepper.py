"""A `WordDecoder`, one word and one symbol at a time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from onmt_lmm.model.attention import State
from onmt_lmm.model.latents import Drawing
from onmt_lmm.model.layout import Grid, WordList
from onmt_lmm.model.word_decoder import WordDecoder
from onmt_lmm.search.interface import Advanced, Spelt
from onmt_lmm.text.inventory import Spelling

_REMEMBERED = 8192  # composed words, each of three times the hidden size


class SpellerStepper:
    """A decoder's speller. A subclass says what its words begin from."""

    def __init__(self, decoder: WordDecoder, generator: nn.Module) -> None:
        self.device = decoder.characters.weight.device
        self.symbols = decoder.shape.symbols
        self._decoder, self._generator = decoder, generator
        self._projected = decoder.speller.input(decoder.characters.weight)

    def _start(self, vectors: Tensor) -> Tensor:
        """Start a word from each vector (N, H), and return the first states."""
        self._cue = self._decoder.speller.cue(vectors)
        return self._cue.first

    def spell(self, words: Tensor, states: Tensor, symbols: Tensor) -> Spelt:
        speller = self._decoder.speller
        gates = speller.gates(self._projected, symbols, self._cue, words)
        states = speller.gru.step(gates, states)
        logits = self._generator(speller.output(states, self._cue, words))
        return Spelt(logits.float().log_softmax(-1), states)


class VectorStepper(SpellerStepper):
    """The `SpellingModel` of given word vectors (N, H), one for each prefix."""

    def __init__(self, decoder: WordDecoder, generator: nn.Module, vectors: Tensor) -> None:
        super().__init__(decoder, generator)
        self._vectors = vectors

    def begin(self, prefixes: Tensor, patterns: Tensor) -> Tensor:
        return self._start(self._vectors[prefixes])


class Stepper(SpellerStepper):
    """The `WordModel` of a decoder, for one encoded batch after another while its weights stay."""

    def __init__(
        self, decoder: WordDecoder, generator: nn.Module, features: Tensor | None = None
    ) -> None:
        super().__init__(decoder, generator)
        self._how = Drawing(features=features, scaled=False)
        self._composed: dict[Spelling, Tensor] = {}

    def read(self, memory: Tensor, lengths: Tensor) -> Stepper:
        self._source = self._decoder.rnn.read(memory, lengths)
        self._reread = self._decoder.reread(self._source)
        self._state = State(*(part[:, 0] for part in self._decoder.rnn.start(self._source)))
        self._sentences = np.arange(len(memory))
        if len(self._composed) > _REMEMBERED:
            self._composed.clear()
        return self

    def _gates(self, words: Sequence[Spelling]) -> Tensor:
        if new := [word for word in dict.fromkeys(words) if word not in self._composed]:
            vectors = self._decoder.compose(WordList.of(new).to(self.device))
            self._composed.update(zip(new, self._decoder.rnn.gates(vectors)))
        return torch.stack([self._composed[word] for word in words])

    def advance(
        self, sentences: Sequence[int], parents: Sequence[int], words: Sequence[Spelling]
    ) -> Advanced:
        going, rows = np.unique(sentences, return_inverse=True)
        if len(going) < len(self._sentences):
            left = torch.from_numpy(self._sentences.searchsorted(going)).to(self.device)
            self._source, self._reread = self._source.select(left), self._reread.select(left)
            self._sentences = going
        grid, kept = Grid.of(rows).to(self.device), torch.tensor(parents, device=self.device)
        state = State(*(part.index_select(0, kept) for part in self._state))
        decoder = self._decoder
        self._state, turn = decoder.step(self._gates(words), state, self._source, self._how, grid)
        self._plan = decoder.plan(turn, self._reread, self._how, grid)
        patterns = self._plan.drawn and self._plan.drawn.pattern_log_probs
        if patterns is None:
            patterns = torch.zeros(len(words), 1, device=self.device)
        assert turn.weights is not None
        return Advanced(patterns, turn.weights)

    def begin(self, prefixes: Tensor, patterns: Tensor) -> Tensor:
        chosen = patterns if self._how.features is None else None
        return self._start(self._decoder.vectors(self._plan, prefixes, chosen))
