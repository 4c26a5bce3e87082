"""The LMM's decoder (Figure 1), and without latents the hierarchical baseline."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from torch import Tensor, nn

from onmt_lmm.data.layout import Grid, SourceText, Targets, WordList
from onmt_lmm.model.attention import CrossAttention, Merge, Source
from onmt_lmm.model.backbones.attentional_gru import AttentionalGRU
from onmt_lmm.model.backbones.base import Attended, Backbone, Query
from onmt_lmm.model.backbones.transformer import Transformer
from onmt_lmm.model.characters.composer import Composer
from onmt_lmm.model.characters.copying import CopySource
from onmt_lmm.model.characters.head import OutputHead, Surroundings
from onmt_lmm.model.characters.speller import Speller
from onmt_lmm.model.coverage import Coverage
from onmt_lmm.model.latents import LatentOptions, LatentSample, build_latents
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import Past, State, StepPast, WholePast, select_rows


class Encoded(NamedTuple):
    memory: Tensor  # (B, L, H) the encoder's output
    lengths: Tensor  # (B,)
    text: SourceText | None = None  # which a decoder that copies needs


class Previous(NamedTuple):
    """The word before each of N words."""

    vectors: Tensor  # (N, E)
    beginnings: Tensor  # (N, D)


class DecoderMemory(NamedTuple):
    """The source as each part of the decoder reads it, with a row for each sentence."""

    backbone: Source
    cross_attention: Source | None
    copying: CopySource | None


class WordStates(NamedTuple):
    """What is known of N words before they are spelled."""

    vector: Tensor  # (N, H)
    context: Tensor  # (N, H)
    sample: LatentSample | None
    attention: Tensor | None  # (N, L), which only a single step gives
    surroundings: Surroundings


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
        self.composer = Composer(shape.embedding, shape.speller)
        self.rnn: Backbone = self.build_backbone(shape)
        self.latents = build_latents(size, shape.latents, shape.norm) if shape.latents else None
        self.rereader = CrossAttention(size, shape.heads, shape.dropout) if shape.heads else None
        self.coverage = Coverage(shape) if shape.coverage and shape.heads else None
        self.merge = Merge(size, shape.speller, shape.norm) if shape.attend_first else None
        self.speller = Speller(shape)
        self.head = OutputHead(shape)
        self.dropout = nn.Dropout(shape.dropout)

    def build_backbone(self, shape: DecoderShape) -> Backbone:
        return Transformer(shape, shape.transformer) if shape.transformer else AttentionalGRU(shape)

    def open_signal_path(self) -> None:
        """Initial values for the paper's deep path, from the word's state to its last letter."""
        if self.latents and not self.shape.attend_first:
            self.latents.start_quietly()
        if not self.shape.feed_speller:  # An update gate near 1 keeps the speller's first state.
            nn.init.constant_(self.speller.gru.recurrent.bias.chunk(3)[1].detach(), 2.0)

    def read(self, encoded: Encoded) -> DecoderMemory:
        (memory, lengths, text), pointer, copying = encoded, self.head.pointer, None
        if pointer:
            assert text is not None
            source = self.rnn.read(pointer.marked(memory, text), lengths)
            copying = pointer.read(source, text, self.head.symbols)
        else:
            source = self.rnn.read(memory, lengths)
        return DecoderMemory(source, self.rereader.read(source) if self.rereader else None, copying)

    def start(self, memory: DecoderMemory) -> State:
        """The state before the first word, with a row for each sentence."""
        return self.rnn.start(memory.backbone), ()

    def compose(self, words: WordList, beginnings: Tensor) -> Tensor:
        known, lexicon = self.head.symbols.known, self.head.lexicon
        vectors = self.composer(self.characters(known(words.units)), words)
        return vectors + lexicon.embed(beginnings) if lexicon else vectors

    def teacher_force(
        self, generator: nn.Module, encoded: Encoded, targets: Targets, options: LatentOptions
    ) -> Decoded:
        """Scores every symbol of the targets, given the symbols before it."""
        memory = select_rows(self.read(encoded), targets.sources)
        distinct = Previous(self.compose(targets.distinct, targets.beginnings), targets.beginnings)
        previous, grid = select_rows(distinct, targets.previous), targets.words.grid
        query, samples = self._latent_query(options)
        attended = self.rnn(previous.vectors, memory.backbone, targets.words, query)
        words = self._word_states(
            previous, attended, samples, memory, options, grid, WholePast(grid)
        )
        order, symbols = targets.symbols.order, targets.symbols
        patterns = targets.patterns[order] if options.features is None else None
        rows, inputs = targets.positions[order], self.head.symbols.known(targets.inputs)
        vectors = self.word_vectors(words, rows, patterns)
        outputs = self.speller(self.characters.weight, vectors, inputs, symbols)
        log_probs = self.head.teacher_force(
            generator, outputs, words.surroundings, rows, targets.inputs, symbols, targets.unlisted
        )
        return Decoded(log_probs, words)

    def step(
        self,
        previous: Previous,
        inputs: Tensor,
        state: State,
        memory: DecoderMemory,
        options: LatentOptions,
        grid: Grid,
    ) -> tuple[State, WordStates]:
        """Advances N prefixes by a word each. `inputs` is the backbone's `project` of it."""
        query, samples = self._latent_query(options)
        backbone, attended = self.rnn.step(inputs, state[0], memory.backbone, grid, query)
        past = StepPast(state[1])
        words = self._word_states(previous, attended, samples, memory, options, grid, past)
        return (backbone, past.after), words

    def _latent_query(self, options: LatentOptions) -> tuple[Query | None, list[LatentSample]]:
        """The paper's query t = dense([z, f]), and the list that it adds its samples to."""
        samples: list[LatentSample] = []
        if self.latents is None or self.shape.attend_first:
            return None, samples
        return partial(self.latents.query, options=options, samples=samples), samples

    def _word_states(
        self,
        previous: Previous,
        attended: Attended,
        samples: list[LatentSample],
        memory: DecoderMemory,
        options: LatentOptions,
        grid: Grid,
        past: Past,
    ) -> WordStates:
        vector, context, head = attended.vector, attended.context, self.head
        copying, padding = memory.copying, memory.backbone.padding
        copied = scores = pointed = recalled = None
        if head.pointer and copying:
            copied = head.pointer.copied(previous.beginnings, copying, head.symbols, grid, past)
        if self.rereader and memory.cross_attention:
            scores = self.rereader.scores(vector, memory.cross_attention, grid)
            if self.coverage:
                at = None if copied is None or not copying else copying.at_positions(copied, grid)
                vector, scores = self.coverage(vector, scores, padding[grid.rows], at, past)
            found = self.rereader(scores, memory.cross_attention, grid)
            vector, context = vector + found, context + found
        if head.pointer and copying and copied is not None:
            pointed = head.pointer.point(vector, copying, padding, copied, scores, grid)
        if head.memory:
            recalled = head.memory.recall(*previous, vector, context, head.symbols, past)
        sample = LatentSample.concatenated(samples) if samples else None
        if self.latents is not None and sample is None:
            sample = self.latents.draw(vector, options)
        return WordStates(
            vector, context, sample, attended.weights, Surroundings(pointed, recalled)
        )

    def word_vectors(self, words: WordStates, rows: Tensor, patterns: Tensor | None) -> Tensor:
        """The speller's input for some rows (M,) of `words`, with `patterns` (M,) if given."""
        if self.merge is None:
            return words.vector.index_select(0, rows)
        context = self.dropout(words.context.index_select(0, rows))
        if self.latents is None or words.sample is None:
            return self.merge(words.vector.index_select(0, rows), context)
        return self.merge(self.latents.spelled(words.sample, rows, patterns), context)

    def from_latents(self, lemma: Tensor, features: Tensor, context: Tensor) -> Tensor:
        """The speller's input for these latents and this context: the projection of [t, c]."""
        assert self.latents is not None
        word = self.latents(lemma, features)
        if self.merge is not None:
            return self.merge(word, context)
        assert isinstance(self.rnn, AttentionalGRU)  # the paper's model has no other backbone
        return self.rnn.merge(self.rnn.query_norm(word), context)
