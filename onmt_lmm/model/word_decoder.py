"""The LMM's decoder (Figure 1), and without latents the hierarchical baseline."""

from __future__ import annotations

from functools import partial
from typing import Callable, NamedTuple

from torch import Tensor, nn

from onmt_lmm.data.layout import Grid, SourceText, Targets, WordList
from onmt_lmm.model.attention import CrossAttention, Merge, Source
from onmt_lmm.model.backbones.attentional_gru import AttentionalGRU
from onmt_lmm.model.backbones.base import Attended, Backbone
from onmt_lmm.model.backbones.transformer import Transformer
from onmt_lmm.model.characters.composer import Composer
from onmt_lmm.model.characters.head import ByTerm, OutputHead
from onmt_lmm.model.characters.speller import Speller
from onmt_lmm.model.characters.speller_attention import Seen, SpellerAttention
from onmt_lmm.model.characters.term import NextWords, Previous
from onmt_lmm.model.coverage import Coverage
from onmt_lmm.model.fixed_bits import FixedBits
from onmt_lmm.model.latents import KumaLatents, LatentOptions, Latents, LatentSample
from onmt_lmm.model.mixture import MixtureLatents
from onmt_lmm.model.paper_step import paper_step
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import Past, State, StepPast, WholePast, select_rows


class Encoded(NamedTuple):
    memory: Tensor  # (B, L, H) the encoder's output
    lengths: Tensor  # (B,)
    text: SourceText | None = None  # which a decoder that copies needs


class DecoderMemory(NamedTuple):
    """The source as each part of the decoder reads it, with a row for each sentence."""

    backbone: Source
    cross_attention: Source | None
    speller: Source | None
    terms: ByTerm


class WordStates(NamedTuple):
    """What is known of N words before they are spelled."""

    vector: Tensor  # (N, H)
    context: Tensor  # (N, H)
    sample: LatentSample | None
    attention: Tensor | None  # (N, L), which only a single step gives
    surroundings: ByTerm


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
        self.latents = self.build_latents(shape)
        self.rereader = CrossAttention(size, shape.heads, shape.dropout) if shape.heads else None
        self.coverage = Coverage(shape) if shape.coverage and shape.heads else None
        self.merge = Merge(size, shape.speller, shape.norm) if shape.attend_first else None
        self.speller = Speller(shape)
        self.head = OutputHead(shape)
        self.speller_attention = SpellerAttention(shape) if shape.speller_attends else None
        self.dropout = nn.Dropout(shape.dropout)

    def build_backbone(self, shape: DecoderShape) -> Backbone:
        return Transformer(shape, shape.transformer) if shape.transformer else AttentionalGRU(shape)

    def build_latents(self, shape: DecoderShape) -> Latents | None:
        if shape.latents is None:
            return None
        by_class = FixedBits if shape.latents.fixed else MixtureLatents
        kind = by_class if shape.latents.patterns else KumaLatents
        return kind(shape.hidden, shape.latents, shape.norm)

    def open_signal_path(self) -> None:
        """Initial values for the paper's deep path, from the word's state to its last letter."""
        if self.latents and not self.shape.attend_first:
            self.latents.start_quietly()
        if not self.shape.feed_speller:  # An update gate near 1 keeps the speller's first state.
            nn.init.constant_(self.speller.gru.recurrent.bias.chunk(3)[1].detach(), 2.0)

    def read(self, encoded: Encoded) -> DecoderMemory:
        (memory, lengths, text), pointer = encoded, self.head.pointer
        source = self.rnn.read(
            pointer.marked(memory, text) if pointer and text else memory, lengths
        )
        second = self.rereader.read(source) if self.rereader else None
        speller = self.speller_attention.read(source) if self.speller_attention else None
        return DecoderMemory(source, second, speller, self.head.read(source, text))

    def start(self, memory: DecoderMemory) -> State:
        """The state before the first word, with a row for each sentence."""
        return self.rnn.start(memory.backbone), ()

    def with_room(self, state: State, words: int) -> State:
        return self.rnn.with_room(state[0], words), state[1]

    def compose(self, words: WordList, beginnings: Tensor) -> Tensor:
        symbols, lexicon = self.head.symbols, self.head.lexicon
        vectors = self.composer(self.characters(symbols.known(words.units)), words)
        return vectors + lexicon.embed(beginnings, symbols) if lexicon else vectors

    def teacher_force(
        self, generator: nn.Module, encoded: Encoded, targets: Targets, options: LatentOptions
    ) -> Decoded:
        """Scores every symbol of the targets, given the symbols before it."""
        memory = select_rows(self.read(encoded), targets.sources)
        distinct = Previous(self.compose(targets.distinct, targets.beginnings), targets.beginnings)
        previous, grid = select_rows(distinct, targets.previous), targets.words.grid
        if step := self._paper_step(options):
            inputs = self._gru.project(previous.vectors)
            attended, sample = self._gru.unrolled(step, inputs, memory.backbone, targets.words)
            attended = attended._replace(weights=None)
        else:
            attended, sample = self.rnn(previous.vectors, memory.backbone, targets.words), None
        words = self._word_states(
            previous, attended, sample, memory, options, grid, WholePast(grid)
        )
        order, symbols = targets.symbols.order, targets.symbols
        patterns = targets.patterns[order] if options.features is None else None
        rows, inputs = targets.positions[order], self.head.symbols.known(targets.inputs)
        vectors = self.word_vectors(words, rows, patterns)
        outputs = self.speller(self.characters.weight, vectors, inputs, symbols)
        outputs = self.attended(outputs, words.surroundings, targets.by_sentence)
        spelled = self.head.symbols.before_each(rows, targets.inputs, symbols)
        projected = self.head.projector(generator)(outputs)
        log_probs = self.head(
            projected, words.surroundings, spelled._replace(unlisted=targets.unlisted)
        )
        return Decoded(log_probs, words)

    def step(
        self,
        previous: Previous,
        state: State,
        memory: DecoderMemory,
        options: LatentOptions,
        grid: Grid,
    ) -> tuple[State, WordStates]:
        """Advances N prefixes by a word each."""
        given = self.rnn.project(previous.vectors), state[0], memory.backbone, grid
        if step := self._paper_step(options):
            backbone, (attended, sample) = step(*given)
        else:
            (backbone, attended), sample = self.rnn.step(*given), None
        past = StepPast(state[1])
        words = self._word_states(previous, attended, sample, memory, options, grid, past)
        return (backbone, past.after), words

    def _paper_step(self, options: LatentOptions) -> Callable | None:
        """What takes the place of the backbone's step, if the latents are drawn inside it."""
        if self.latents is None or self.shape.attend_first:
            return None
        return partial(paper_step, self._gru, self.latents, options)

    @property
    def _gru(self) -> AttentionalGRU:
        assert isinstance(self.rnn, AttentionalGRU)  # The paper's model has no other backbone.
        return self.rnn

    def _word_states(
        self,
        previous: Previous,
        attended: Attended,
        sample: LatentSample | None,
        memory: DecoderMemory,
        options: LatentOptions,
        grid: Grid,
        past: Past,
    ) -> WordStates:
        vector, context, head = attended.vector, attended.context, self.head
        padding, copied, at_positions, scores = memory.backbone.padding[grid.rows], None, None, None
        if head.pointer:
            source = memory.terms["pointer"]
            copied = head.pointer.copied(previous.beginnings, source, head.symbols, grid, past)
            at_positions = source.at_positions(copied, grid) if self.coverage else None
        if self.rereader and memory.cross_attention:
            scores = self.rereader.scores(vector, memory.cross_attention, grid)
            if self.coverage:
                vector, scores = self.coverage(vector, scores, padding, at_positions, past)
            found = self.rereader(scores, memory.cross_attention, grid)
            vector, context = vector + found, context + found
        words = NextWords(previous, vector, context, grid, past, padding[:, 0], scores, copied)
        surroundings = head.prepare(words, memory.terms)
        if memory.speller:
            surroundings["source"] = Seen.of(grid.rows, memory.speller)
        if self.latents is not None and sample is None:
            votes = surroundings["pointer"].votes if head.pointer else None
            sample = self.latents.draw(vector, options._replace(votes=votes))
        return WordStates(vector, context, sample, attended.weights, surroundings)

    def attended(self, outputs: Tensor, around: ByTerm, grid: Grid) -> Tensor:
        """The head's input, from the speller's outputs (M, H). The grid's rows are sentences."""
        if self.speller_attention is None:
            return outputs
        return self.speller_attention(
            outputs, around["source"].source if "source" in around else None, grid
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
        return self._gru.merge(self._gru.query_norm(word), context)
