"""A `WordDecoder`, one word and one symbol at a time."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from onmt_lmm.model.attention import State
from onmt_lmm.model.latents import Drawing
from onmt_lmm.model.layout import WordList
from onmt_lmm.model.word_decoder import WordDecoder
from onmt_lmm.search.interface import Spelt
from onmt_lmm.text.inventory import Spelling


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
    """The `WordModel` of a decoder and one encoded batch. It starts with one prefix a sentence."""

    def __init__(
        self,
        decoder: WordDecoder,
        generator: nn.Module,
        memory: Tensor,
        lengths: Tensor,
        features: Tensor | None = None,
    ) -> None:
        super().__init__(decoder, generator)
        self._how = Drawing(features=features)
        self._source = decoder.rnn.read(memory, lengths)
        self._reread = decoder.reread(self._source)
        self._state = decoder.rnn.start(self._source)
        self._composed: dict[Spelling, Tensor] = {}

    def _gates(self, words: Sequence[Spelling]) -> Tensor:
        if new := [word for word in dict.fromkeys(words) if word not in self._composed]:
            vectors = self._decoder.compose(WordList.of(new).to(self.device))
            self._composed.update(zip(new, self._decoder.rnn.gates(vectors)))
        return torch.stack([self._composed[word] for word in words])

    def advance(self, last_words: Sequence[Spelling]) -> Tensor:
        gates = self._gates(last_words).unflatten(0, self._state.hidden.shape[:2])
        self._state, turn = self._decoder.step(gates, self._state, self._source, self._how)
        self._plan = self._decoder.plan(turn, self._reread, self._how)
        log_probs = self._plan.drawn and self._plan.drawn.pattern_log_probs
        return (
            torch.zeros(len(last_words), 1, device=self.device) if log_probs is None else log_probs
        )

    def begin(self, prefixes: Tensor, patterns: Tensor) -> Tensor:
        chosen = patterns if self._how.features is None else None
        return self._start(self._decoder.vectors(self._plan, prefixes, chosen))

    def keep(self, sentences: Tensor, parents: Tensor) -> None:
        if len(sentences) < len(self._source.keys):
            self._source = self._source.select(sentences)
            self._reread = self._reread.select(sentences)
        self._state = State(*(part[sentences[:, None], parents] for part in self._state))
