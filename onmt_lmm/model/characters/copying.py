"""Copying from the source by character, so that a name can take an ending.

One softmax covers the inventory and the source's characters. A character's weight is the attention
on its word, times a learnt bonus for how the characters before it match those just spelled.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint

from onmt_lmm.data.layout import Grid, SourceText
from onmt_lmm.model import hashing
from onmt_lmm.model.attention import Source
from onmt_lmm.model.characters.hints import HintReader, pooled
from onmt_lmm.model.characters.symbols import (
    SYMBOL_BITS,
    TAIL,
    PartialWords,
    SmallEmbedding,
    Symbols,
    tails,
)
from onmt_lmm.model.characters.term import NextWords, Term
from onmt_lmm.model.latents import Votes
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import Past
from onmt_lmm.text.copyable import WordClass
from onmt_lmm.text.inventory import END_OF_WORD, JOIN_LEFT, JOIN_RIGHT, PAD, START

# A match of 1 to 4 is that many characters. From `WHOLE` on, all that has been spelled is the
# beginning of the source's word: no characters, then one, and so on up to four or more.
WHOLE, MATCHES = TAIL + 1, 2 * (TAIL + 1)
_FIRST_BONUSES = (-3.0, -1.0, 1.0, 3.0, 5.0, 1.0, 3.0, 5.0, 7.0, 8.0)
_KEY_SIZE = 48
_MOST_CELLS = 12_000_000  # of a table (M, C) on a GPU. A cell takes about 40 bytes in all.
COMPARED = 4  # a word counts as a copy of one that has the same first symbols


class CopySource(NamedTuple):
    """B sentences of L positions, W words and C symbols."""

    keys: Tensor  # (B, L, K)
    members: Tensor  # (B, L, W) whether each position is in each word
    codes: Tensor  # (B, W) of the words' first symbols
    occurrences: Tensor  # (B, W) of each code in its sentence
    offsets: Tensor  # (B, W) These three are those of `SourceText`.
    classes: Tensor
    patterns: Tensor
    owners: Tensor  # (B, C) each symbol's word, or W for padding
    symbols: Tensor  # (B, C)
    before: Tensor  # (B, 3, C) as in `SourceSymbols`
    width: int

    def at_positions(self, values: Tensor, grid: Grid) -> Tensor:
        """From values (N, F, W) of the source's words to those (N, F, L) of its positions."""
        table = grid.padded(values.flatten(1)).reshape(len(self.members), -1, values.size(2))
        table = (table @ self.members.mT).unflatten(1, (grid.shape[1], -1))
        return grid.items(table).float().clamp(max=1)


@dataclass(frozen=True)
class SourceSymbols:
    symbols: Tensor  # (B, C)
    # (B, 3, C) in lower case: the hash of its word before each, the same without a joiner, the tail
    before: Tensor
    width: int  # the inventory's symbols and the extra ones


class Pointed(NamedTuple):
    """What each of N words may copy."""

    sentences: Tensor  # (N,)
    weights: Tensor  # (N, C)
    source: SourceSymbols
    votes: Votes | None  # for the classes of affix of those words


class Pointer(Term):
    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        size = shape.hidden
        self.classes = SmallEmbedding(len(WordClass), size)
        self.key = nn.Linear(size, _KEY_SIZE, bias=False)
        self.query = nn.Linear(size, _KEY_SIZE + 2 + shape.heads)
        self.bonus = nn.Linear(shape.speller, MATCHES)
        self.hints = HintReader(shape) if shape.dictionary else None
        self.first_bonuses = torch.tensor(_FIRST_BONUSES)
        self.is_match = (torch.arange(MATCHES, 0, -1) > 1).float()  # by `_mismatches`
        self.tail_edges = 1 << SYMBOL_BITS * torch.arange(TAIL)
        self.compared = torch.tensor([0, 0, 1])  # the row of `PartialWords.folded` for `before`

    @property
    def projection(self) -> nn.Module:
        return self.bonus

    def marked(self, memory: Tensor, text: SourceText) -> Tensor:
        """The encoder's output (B, L, H), with the class of each position's word."""
        members = text.members(memory.size(1))
        marks = self.classes((members * (text.classes * (text.offsets == 0))[:, None]).amax(2))
        return memory + 8 * (marks + self.hints.marks(text, members) if self.hints else marks)

    def read(self, source: Source, text: SourceText | None, symbols: Symbols) -> CopySource:
        assert text is not None
        members, codes = text.members(source.values.size(1)), _codes(text.beginnings, symbols)
        folded = symbols.folded(text.symbols)
        last = pad(folded, (1, -1), value=END_OF_WORD)
        starts = torch.stack([last == END_OF_WORD, (last == END_OF_WORD) | (last == JOIN_LEFT)], 1)
        hashes = hashing.before_each(folded[:, None].expand_as(starts), starts)
        real, places = text.symbols != PAD, torch.arange(last.size(1), device=last.device)
        return CopySource(
            keys=self.key(source.values),
            members=members.float(),
            codes=codes,
            occurrences=(codes[:, None] == codes[..., None]).sum(2),
            offsets=text.offsets,
            classes=text.classes,
            patterns=text.patterns,
            owners=text.owners.where(real, codes.size(1)),
            # Padding has no weight. It is spread out, or a GPU's atomic adds would queue.
            symbols=text.symbols.where(real, places % symbols.size),
            before=torch.cat([hashes, tails(folded, END_OF_WORD)[:, None]], 1),
            width=symbols.size + text.extra,
        )

    def copied(
        self, previous: Tensor, source: CopySource, symbols: Symbols, grid: Grid, past: Past
    ) -> Tensor:
        """(N, 2, W): how far each source word has been copied, and whether the last copy was of
        the word before it. `previous` (N, D) are the first symbols of the words just written."""
        sentences = grid.rows
        same = (source.codes[sentences] == _codes(previous, symbols)[:, None]).float()
        used = (past.total(same) + same) / source.occurrences[sentences]
        offsets = source.offsets[sentences]
        return torch.stack([pooled(used, offsets), pooled(same, offsets, 1)], 1).clamp(max=1)

    def prepare(self, words: NextWords, source: CopySource, symbols: Symbols) -> Pointed:
        grid, queries, sentences = words.grid, self.query(words.vectors), words.grid.rows
        queries, gates = queries[:, :_KEY_SIZE], queries[:, _KEY_SIZE:, None].float()
        scores = grid.items(grid.padded(queries) @ source.keys.mT).float() * _KEY_SIZE**-0.5
        if words.scores is not None:
            scores = scores + torch.addcmul(words.scores, gates[:, 2:], words.scores).mean(1)
        attention = scores.masked_fill(words.padding, -torch.inf).softmax(1)
        # In float16, the gradient overflows where a word with little attention has to be copied.
        with torch.autocast("cuda", enabled=False):
            on_words = grid.items(grid.padded(attention) @ source.members)
        on_words = on_words * (gates[:, :2] * words.copied).sum(1).clamp(max=20).exp()
        votes = None
        if self.hints:
            weighed = self.hints.weighed(on_words, words.vectors, source.classes[sentences])
            on_words, votes = weighed[:, 0], Votes(source.patterns[sentences], weighed[:, 1])
        weights = pad(on_words, (0, 1)).gather(1, source.owners[sentences])
        return Pointed(sentences, weights, SourceSymbols(*source[-3:]), votes)

    def forward(
        self, logits: Tensor, bonuses: Tensor, own: Pointed, partial: PartialWords, symbols: Symbols
    ) -> Tensor:
        """Every character has the first bonus, and one with a match that of its match too."""
        width = own.source.width
        extra = logits.new_full((1,), -torch.inf).expand(len(logits), width - logits.size(1))
        scores = torch.cat([logits, extra, bonuses + self.first_bonuses], 1)
        shares = (scores - scores.detach().amax(1, keepdim=True)).exp()
        mass, bonuses = shares.split([width, MATCHES], 1)
        add = self.add_sparse if logits.is_cpu else self.add_dense
        return (add(mass, bonuses.flip(1), own, partial) + 1e-30).log()

    def _mismatches(self, differences: Tensor) -> Tensor:
        """`MATCHES` − 1 less each match, from the bits (3, ...) that differ from `before`."""
        unlike = torch.bucketize(differences[2], self.tail_edges, right=True)
        return unlike.add_(differences[:2].all(0), alpha=WHOLE)

    def add_dense(
        self, mass: Tensor, bonuses: Tensor, own: Pointed, partial: PartialWords
    ) -> Tensor:
        """Adds the source's characters to the mass (M, V), without waiting for a GPU.

        Its tables (M, C) would be most of a long batch's memory. So such a batch goes in slices,
        which the backward pass computes again.
        """
        rows = max(1, _MOST_CELLS // own.weights.size(1))
        if len(mass) <= rows:
            return self._add_rows(own, mass, bonuses, partial.table)
        options: dict[str, Any] = {"use_reentrant": False, "preserve_rng_state": False}
        slices = zip(*(each.split(rows) for each in (mass, bonuses, partial.table)))
        return torch.cat([checkpoint(self._add_rows, own, *each, **options) for each in slices])

    def _add_rows(self, own: Pointed, mass: Tensor, bonuses: Tensor, table: Tensor) -> Tensor:
        partial = PartialWords(table, 0)
        sentences = own.sentences[partial.words]
        before = own.source.before.transpose(0, 1).index_select(1, sentences)
        kinds = self._mismatches(before.bitwise_xor_(partial.folded[self.compared, :, None]))
        del before  # It is the largest of the tables.
        bonuses = torch.addcmul(bonuses[:, -1:], bonuses, self.is_match)
        weights = own.weights.index_select(0, partial.words) * bonuses.gather(1, kinds)
        return mass.scatter_add(1, own.source.symbols.index_select(0, sentences), weights)

    def add_sparse(
        self, mass: Tensor, bonuses: Tensor, own: Pointed, partial: PartialWords
    ) -> Tensor:
        """The same for a CPU, which compares only the few characters that follow the last one."""
        source, words, sentences = own.source, partial.words, own.sentences[partial.words]
        ours, theirs = (
            (each >> SYMBOL_BITS * (TAIL - 1)).clamp(min=JOIN_LEFT).short()  # Starts are all alike.
            for each in (partial.folded[1], source.before[:, 2])
        )
        found = (theirs.index_select(0, sentences) == ours[:, None]).numpy().ravel().nonzero()[0]
        rows, places = map(torch.from_numpy, divmod(found, theirs.size(1)))
        sentences, spelled = sentences[rows], partial.folded[:, rows][self.compared]
        kinds = self._mismatches((source.before[sentences, :, places].T ^ spelled).contiguous())
        matched = (bonuses * self.is_match).flatten().index_select(0, rows * MATCHES + kinds)
        weights = own.weights.flatten().index_select(0, words[rows] * theirs.size(1) + places)
        bags = mass.new_zeros(len(own.weights), source.width)
        bags = bags.scatter_add(1, source.symbols[own.sentences], own.weights)
        mass = torch.addcmul(mass, bags.index_select(0, words), bonuses[:, -1:])
        columns = rows * source.width + source.symbols[sentences, places]
        return mass.flatten().index_add(0, columns, weights * matched).view_as(mass)


def _codes(beginnings: Tensor, symbols: Symbols) -> Tensor:
    """One number for the first symbols (..., D) of each word, whatever its case and joiners."""
    joined = beginnings[..., :1] == JOIN_LEFT
    letters = beginnings[..., 1 : COMPARED + 1].where(joined, beginnings[..., :COMPARED])
    letters = symbols.folded(letters).masked_fill(letters <= JOIN_RIGHT, START)
    return (letters << SYMBOL_BITS * torch.arange(COMPARED, device=letters.device)).sum(-1)
