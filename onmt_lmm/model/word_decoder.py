"""The LMM's decoder (Figure 1), and without latents the hierarchical baseline."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from torch import Tensor, nn

from onmt_lmm.data.layout import Grid, Targets, WordList
from onmt_lmm.model.attention import CrossAttention, Merge, Source
from onmt_lmm.model.backbones.attentional_gru import AttentionalGRU
from onmt_lmm.model.backbones.base import Attended, Backbone, Query
from onmt_lmm.model.characters.composer import Composer
from onmt_lmm.model.characters.head import OutputHead
from onmt_lmm.model.characters.speller import Speller
from onmt_lmm.model.latents import LatentOptions, LatentSample, build_latents
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import State, select_rows


class Encoded(NamedTuple):
    memory: Tensor  # (B, L, H) the encoder's output
    lengths: Tensor  # (B,)


class DecoderMemory(NamedTuple):
    """The source as each part of the decoder reads it, with a row for each sentence."""

    backbone: Source
    cross_attention: Source | None


class WordStates(NamedTuple):
    """What is known of N words before they are spelled."""

    vector: Tensor  # (N, H)
    context: Tensor  # (N, H)
    sample: LatentSample | None
    attention: Tensor | None  # (N, L), which only a single step gives


class Decoded(NamedTuple):
    log_probs: Tensor  # (symbols, V) in float32, packed as `Targets.outputs`
    words: WordStates  # packed as `Targets.words`


class WordDecoder(nn.Module):
    """For each word: compose the one before, step the backbone, draw the latents and spell.

    With `attend_first`, the latents are read from the attentional vector and no later word
    depends on them, so they are drawn once for a whole batch, outside the backbone's loop.
    """

    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        self.shape, size = shape, shape.hidden
        self.characters = nn.Embedding(shape.symbols, shape.embedding)
        self.composer = Composer(shape.embedding, size)
        self.rnn: Backbone = self.build_backbone(shape)
        self.latents = build_latents(size, shape.latents, shape.norm) if shape.latents else None
        self.rereader = CrossAttention(size, shape.heads, shape.dropout) if shape.heads else None
        self.merge = Merge(size, shape.norm) if shape.attend_first else None
        self.speller = Speller(shape)
        self.head = OutputHead()
        self.dropout = nn.Dropout(shape.dropout)

    def build_backbone(self, shape: DecoderShape) -> Backbone:
        return AttentionalGRU(shape)

    def read(self, encoded: Encoded) -> DecoderMemory:
        source = self.rnn.read(encoded.memory, encoded.lengths)
        return DecoderMemory(source, self.rereader.read(source) if self.rereader else None)

    def compose(self, words: WordList) -> Tensor:
        return self.composer(self.characters(words.units), words)

    def teacher_force(
        self, generator: nn.Module, encoded: Encoded, targets: Targets, options: LatentOptions
    ) -> Decoded:
        """Scores every symbol of the targets, given the symbols before it."""
        memory = select_rows(self.read(encoded), targets.sources)
        previous = self.compose(targets.distinct).index_select(0, targets.previous)
        query, samples = self._latent_query(options)
        attended = self.rnn(previous, memory.backbone, targets.words, query)
        words = self._word_states(attended, samples, memory, options, targets.words.grid)
        order = targets.symbols.order
        patterns = targets.patterns[order] if options.features is None else None
        vectors = self.word_vectors(words, targets.positions[order], patterns)
        outputs = self.speller(self.characters.weight, vectors, targets.inputs, targets.symbols)
        return Decoded(self.head(generator, outputs), words)

    def step(
        self,
        inputs: Tensor,
        state: State,
        memory: DecoderMemory,
        options: LatentOptions,
        grid: Grid,
    ) -> tuple[State, WordStates]:
        """Advances N prefixes by a word each, given as the backbone's `project` of it."""
        query, samples = self._latent_query(options)
        state, attended = self.rnn.step(inputs, state, memory.backbone, grid, query)
        return state, self._word_states(attended, samples, memory, options, grid)

    def _latent_query(self, options: LatentOptions) -> tuple[Query | None, list[LatentSample]]:
        """The paper's query t = dense([z, f]), and the list that it adds its samples to."""
        samples: list[LatentSample] = []
        if self.latents is None or self.shape.attend_first:
            return None, samples
        return partial(self.latents.query, options=options, samples=samples), samples

    def _word_states(
        self,
        attended: Attended,
        samples: list[LatentSample],
        memory: DecoderMemory,
        options: LatentOptions,
        grid: Grid,
    ) -> WordStates:
        vector, context = attended.vector, attended.context
        if self.rereader is not None:
            found = self.rereader(vector, memory.cross_attention, grid)
            vector, context = vector + found, context + found
        sample = LatentSample.concatenated(samples) if samples else None
        if self.latents is not None and sample is None:
            sample = self.latents.draw(vector, options)
        return WordStates(vector, context, sample, attended.weights)

    def word_vectors(self, words: WordStates, rows: Tensor, patterns: Tensor | None) -> Tensor:
        """The speller's input for some rows (M,) of `words`, with `patterns` (M,) if given."""
        if self.merge is None:
            return words.vector.index_select(0, rows)
        context = self.dropout(words.context.index_select(0, rows))
        if self.latents is None or words.sample is None:
            return self.merge(words.vector.index_select(0, rows), context)
        features = self.latents.features_for(words.sample, rows, patterns)
        return self.from_latents(words.sample.lemma.index_select(0, rows), features, context)

    def from_latents(self, lemma: Tensor, features: Tensor, context: Tensor) -> Tensor:
        """The speller's input for these latents and this context: the projection of [t, c]."""
        assert self.latents is not None
        word = self.latents(lemma, features)
        if self.merge is not None:
            return self.merge(word, context)
        assert isinstance(self.rnn, AttentionalGRU)  # the paper's model has no other backbone
        return self.rnn.merge(self.rnn.query_norm(word), context)
