"""The LMM's decoder (Figure 1), and without latents the hierarchical baseline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from onmt_lmm.model.attention import AttentionalGRU, Merge, Rereader, Source, State, narrowed
from onmt_lmm.model.composer import Composer
from onmt_lmm.model.latents import Drawing, Drawn, PatternLatents, latents
from onmt_lmm.model.layout import Grid, Packing, Targets, WordList
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.speller import Speller


class Turn(NamedTuple):
    """What the word loop finds, in one step or in all of them."""

    vector: Tensor  # the attentional one
    context: Tensor
    drawn: Drawn | None = None  # only where the latents are inside the loop
    weights: Tensor | None = None  # of attention, in one step


class Plan(NamedTuple):
    """What is known of N words before they are spelled."""

    state: Tensor  # (N, H)
    context: Tensor  # (N, H)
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
        self.latents = latents(shape.hidden, shape.latents, shape.norm) if shape.latents else None
        self.rereader = Rereader(shape.hidden, shape.heads, shape.dropout) if shape.heads else None
        self.merge = Merge(shape.hidden, shape.norm) if shape.attend_first else None
        self.speller = Speller(shape)
        self.dropout = nn.Dropout(shape.dropout)

    def compose(self, words: WordList) -> Tensor:
        return self.composer(self.characters(words.units), words)

    def step(
        self, gates: Tensor, state: State, source: Source, how: Drawing, grid: Grid | None = None
    ) -> tuple[State, Turn]:
        """Advance by one word, given its `rnn.gates`: (B, 1, 3H), or (N, 3H) with a grid."""
        hidden = self.rnn.recur(gates, state)
        query, drawn = hidden, None
        if self.latents is not None and not self.shape.attend_first:
            drawn = self.latents.draw(hidden, how)
            query = self.latents(drawn.lemma, drawn.features)
        vector, context, weights = self.rnn.attend(query, source, grid)
        return State(hidden, vector), Turn(vector, context, drawn, weights)

    def reread(self, source: Source) -> Source:
        """The source as `plan` takes it."""
        return source if self.rereader is None else self.rereader.read(source)

    def plan(self, turn: Turn, source: Source, how: Drawing, grid: Grid) -> Plan:
        """For the prefixes of one step, or for all words of a packed batch."""
        state, context, drawn, _ = turn
        if self.rereader is not None:
            found = self.rereader(state, source, grid)
            state, context = state + found, context + found
        if self.latents is not None and self.shape.attend_first:
            drawn = self.latents.draw(state, how)
        return Plan(state, context, drawn)

    def vectors(self, plan: Plan, words: Tensor, patterns: Tensor | None) -> Tensor:
        """The projection of [t, c] that the speller works from, for some (M,) of a plan's words.

        A model with patterns spells each with one of `patterns` (M,), if they are given.
        """
        if self.merge is None:
            return plan.state.index_select(0, words)
        context = self.dropout(plan.context.index_select(0, words))
        if plan.drawn is None:
            return self.merge(plan.state.index_select(0, words), context)
        features = plan.drawn.features.index_select(0, words)
        if isinstance(self.latents, PatternLatents) and patterns is not None:
            features = self.latents.patterns[patterns]
        return self.replan(plan.drawn.lemma.index_select(0, words), features, context)

    def replan(self, lemma: Tensor, features: Tensor, context: Tensor) -> Tensor:
        """What `vectors` gives for these latents, with the context held."""
        assert self.latents is not None
        word = self.latents(lemma, features)
        if self.merge is None:
            return self.rnn.merge(self.rnn.query_norm(word), context)
        return self.merge(word, context)

    def forward(self, memory: Tensor, lengths: Tensor, targets: Targets, how: Drawing) -> Decoded:
        """Follow the given targets, for the encoder's output (B, L, H) and its lengths (B,)."""
        source, words = self.rnn.read(memory, lengths), targets.words
        previous = self.compose(targets.distinct).index_select(0, targets.previous)
        turns = self._turns(previous, source.select(targets.sources), words, how)
        plan = self.plan(turns, self.reread(source).select(targets.sources), how, words.grid)
        order = targets.symbols.order
        patterns = targets.patterns[order] if how.features is None else None
        vectors = self.vectors(plan, targets.hosts[order], patterns)
        output = self.speller(self.characters.weight, vectors, targets.inputs, targets.symbols)
        return Decoded(output, plan.drawn, plan.context)

    def _turns(self, previous: Tensor, source: Source, words: Packing, how: Drawing) -> Turn:
        if self.latents is None or self.shape.attend_first:
            vector, context = self.rnn(previous, source, words)
            return Turn(vector, context)
        state, turns = self.rnn.start(source), []
        for gates in self.rnn.gates(previous).unsqueeze(1).split(words.sizes):
            source, state = narrowed(source, state, len(gates))
            state, turn = self.step(gates, state, source, how)
            turns.append(turn)
        vectors, contexts, drawn, _ = zip(*turns)
        return Turn(torch.cat(vectors)[:, 0], torch.cat(contexts)[:, 0], _joined(drawn))


def _joined(drawn: Sequence[Drawn]) -> Drawn:
    """Latents (B, 1, ...), as those of (words, ...)."""
    return Drawn(*(torch.cat(part).flatten(0, 1) for part in zip(*drawn) if part[0] is not None))
