"""The LMM's decoder (Figure 1), and without latents the hierarchical baseline."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from onmt_lmm.model.attention import AttentionalGRU, Merge, Source, State, narrowed
from onmt_lmm.model.composer import Composer
from onmt_lmm.model.latents import Drawing, Drawn, Latents
from onmt_lmm.model.layout import Targets, WordList
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.speller import Speller


class Step(NamedTuple):
    """One turn of the word loop."""

    state: State
    context: Tensor
    drawn: Drawn | None  # only where the latents are inside the loop


class Planned(NamedTuple):
    """Words ready to be spelled."""

    vector: Tensor  # (..., H)
    drawn: Drawn | None


class Decoded(NamedTuple):
    output: Tensor  # (symbols, H) for the generator, packed as `Targets.outputs`
    drawn: Drawn | None  # (words, ...) packed as `Targets.words`
    context: Tensor  # (words, H)


class WordDecoder(nn.Module):
    """For each word: compose the one before, `step`, `plan` and spell.

    With `attend_first`, the latents are read from the attentional vector and no later word
    depends on them, so `plan` runs once for a whole batch, outside the loop.
    """

    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        self.shape = shape
        self.characters = nn.Embedding(shape.symbols, shape.embedding)
        self.composer = Composer(shape.embedding, shape.hidden)
        self.rnn = AttentionalGRU(shape)
        self.latents = Latents(shape.hidden, shape.latents, shape.norm) if shape.latents else None
        self.merge = Merge(shape.hidden, shape.norm) if shape.attend_first else None
        self.speller = Speller(shape)
        self.dropout = nn.Dropout(shape.dropout)

    def compose(self, words: WordList) -> Tensor:
        return self.composer(self.characters.weight, words)

    def _through_latents(self, state: Tensor, how: Drawing) -> Planned:
        if self.latents is None:
            return Planned(state, None)
        drawn = self.latents.draw(state, how)
        return Planned(self.latents(drawn.lemma, drawn.features), drawn)

    def step(self, gates: Tensor, state: State, source: Source, how: Drawing) -> Step:
        """Advance by one word, given its `rnn.gates` (B, k, 3H)."""
        hidden = self.rnn.recur(gates, state)
        query, drawn = hidden, None
        if not self.shape.attend_first:
            query, drawn = self._through_latents(hidden, how)
        attended = self.rnn.attend(query, source)
        return Step(State(hidden, attended.vector), attended.context, drawn)

    def plan(self, step: Step, how: Drawing) -> Planned:
        """The projection of [t, c] that the speller works from."""
        if self.merge is None:
            return Planned(step.state.fed, step.drawn)
        word, drawn = self._through_latents(step.state.fed, how)
        return Planned(self.merge(word, self.dropout(step.context)), drawn)

    def replan(self, lemma: Tensor, features: Tensor, context: Tensor) -> Tensor:
        """What `plan` would give for these latents, with the context held."""
        assert self.latents is not None
        word = self.latents(lemma, features)
        if self.merge is None:
            return self.rnn.merge(self.rnn.query_norm(word), context)
        return self.merge(word, context)

    def forward(self, memory: Tensor, lengths: Tensor, targets: Targets, how: Drawing) -> Decoded:
        """Follow the given targets, for the encoder's output (B, L, H) and its lengths (B,)."""
        order, sizes = targets.words.order, targets.words.sizes
        source = self.rnn.read(memory.index_select(0, order), lengths[order])
        previous = self.compose(targets.distinct).index_select(0, targets.previous)
        state, steps = self.rnn.start(source), []
        for gates in self.rnn.gates(previous).unsqueeze(1).split(sizes):
            source, state = narrowed(source, state, len(gates))
            steps.append(self.step(gates, state, source, how))
            state = steps[-1].state
        words = _end_to_end(steps)
        vectors, drawn = self.plan(words, how)
        output = self.speller(self.characters.weight, vectors, targets.inputs, targets.symbols)
        return Decoded(output, drawn, words.context)


def _end_to_end(steps: list[Step]) -> Step:
    """The loop's steps, each (B, 1, ...), as one of (words, ...)."""

    def join(parts: tuple[Tensor, ...]) -> Tensor:
        return torch.cat(parts).squeeze(1)

    states, contexts, drawn = zip(*steps)
    return Step(
        State(*map(join, zip(*states))),
        join(contexts),
        None if drawn[0] is None else Drawn(*map(join, zip(*drawn))),
    )
