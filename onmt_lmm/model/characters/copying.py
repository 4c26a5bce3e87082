"""Copying from the source by character, so that a name can take an ending.

One softmax covers the inventory and the source's characters. A character's weight is the attention
on its word, times a learnt bonus for how the characters before it match those just spelled.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from onmt_lmm.data.layout import Grid, SourceText
from onmt_lmm.model.attention import Source
from onmt_lmm.model.characters.symbols import SmallEmbedding, Symbols, WithTables
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import Past, select_rows
from onmt_lmm.text.copyable import WordClass
from onmt_lmm.text.inventory import END_OF_WORD, JOIN_LEFT, JOIN_RIGHT, PAD, START

# A match of 1 to 4 is that many characters. From `WHOLE` on, all that has been spelled is the
# beginning of the source's word: no characters, then one, and so on up to four or more.
WHOLE, MATCHES = 5, 10
_FIRST_BONUSES = (-3.0, -1.0, 1.0, 3.0, 5.0, 1.0, 3.0, 5.0, 7.0, 8.0)
_KEY_SIZE = 48
COMPARED = 4  # a word counts as a copy of one that has the same first symbols


class CopySource(NamedTuple):
    """B sentences of L positions, W words and C symbols."""

    keys: Tensor  # (B, L, K)
    members: Tensor  # (B, L, W) whether each position is in each word
    codes: Tensor  # (B, W) of the words' first symbols
    occurrences: Tensor  # (B, W) of each code in its sentence
    symbols: Tensor  # (B, C)
    owners: Tensor  # (B, C) each one's word
    before: Tensor  # (B, C) as in `Pointed`
    starts: Tensor
    width: int  # the inventory's symbols and the extra ones

    def at_positions(self, values: Tensor, grid: Grid) -> Tensor:
        """From values (N, F, W) of the source's words to those (N, F, L) of its positions."""
        table = grid.padded(values.flatten(1)).view(len(self.members), -1, values.size(2))
        table = (table @ self.members.mT).unflatten(1, (grid.shape[1], -1))
        return grid.items(table).float().clamp(max=1)


class Pointed(NamedTuple):
    """What each of N words may copy."""

    symbols: Tensor  # (N, C)
    weights: Tensor  # (N, C)
    bag: Tensor  # (N, V) those weights, summed by symbol
    before: Tensor  # (N, C) the symbol before each, in lower case
    starts: Tensor  # (N, C) the matches before anything is spelled

    @classmethod
    def of(
        cls, spelt: Tensor, weights: Tensor, width: int, before: Tensor, starts: Tensor
    ) -> Pointed:
        weights = weights * (spelt != PAD)
        bag = weights.new_zeros(len(weights), width).scatter_add(1, spelt, weights)
        return cls(spelt, weights, bag, before, starts)


def before_and_starts(sources: Tensor, symbols: Symbols) -> tuple[Tensor, Tensor]:
    """Those fields of `Pointed`, for the sources' symbols (·, C)."""
    before = pad(symbols.folded(sources), (1, -1), value=END_OF_WORD).int()
    starts = ((before == END_OF_WORD) | (before == JOIN_LEFT)) & (sources != PAD)
    return before, starts.to(torch.uint8) * WHOLE


class Pointer(WithTables):
    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        size = shape.hidden
        self.classes = SmallEmbedding(len(WordClass), size)
        self.key = nn.Linear(size, _KEY_SIZE, bias=False)
        self.query = nn.Linear(size, _KEY_SIZE + 2 + shape.heads)
        self.bonus = nn.Linear(shape.speller, MATCHES)
        self.first_bonuses = torch.tensor(_FIRST_BONUSES)

    def marked(self, memory: Tensor, text: SourceText) -> Tensor:
        """The encoder's output (B, L, H), with the class of each position's word."""
        classes = (text.members(memory.size(1)) * text.classes[:, None]).amax(2)
        return memory + 8 * self.classes(classes)

    def read(self, source: Source, text: SourceText, symbols: Symbols) -> CopySource:
        members, codes = text.members(source.values.size(1)), _codes(text.beginnings, symbols)
        occurrences = (codes[:, None] == codes[..., None]).sum(2)
        keys, width = self.key(source.values), len(symbols.lower) + text.extra
        given = (
            codes,
            occurrences,
            text.symbols,
            text.owners,
            *before_and_starts(text.symbols, symbols),
        )
        return CopySource(keys, members.float(), *given, width)

    def copied(
        self, previous: Tensor, source: CopySource, symbols: Symbols, grid: Grid, past: Past
    ) -> Tensor:
        """(N, 2, W): how far each source word has been copied, and whether the last copy was of
        the word before it. `previous` (N, D) are the first symbols of the words just written."""
        same = (source.codes[grid.rows] == _codes(previous, symbols)[:, None]).float()
        used = (past.total(same) + same) / source.occurrences[grid.rows]
        return torch.stack([used.clamp(max=1), pad(same, (1, -1))], 1)

    def point(
        self,
        vectors: Tensor,
        source: CopySource,
        padding: Tensor,
        copied: Tensor,
        head_scores: Tensor | None,
        grid: Grid,
    ) -> Pointed:
        """For words' vectors (N, H), and the scores (N, heads, L) of the second attention."""
        queries = self.query(vectors)
        queries, gates = queries[:, :_KEY_SIZE], queries[:, _KEY_SIZE:, None].float()
        scores = grid.items(grid.padded(queries) @ source.keys.mT).float() * _KEY_SIZE**-0.5
        if head_scores is not None:
            scores = scores + ((1 + gates[:, 2:]) * head_scores).mean(1)
        attention = scores.masked_fill(padding[grid.rows, 0], -torch.inf).softmax(1)
        on_words = grid.items(grid.padded(attention) @ source.members).float()
        on_words = on_words * (gates[:, :2] * copied).sum(1).clamp(max=20).exp()
        tables = source.symbols, source.owners, source.before, source.starts
        spelt, owners, *places = select_rows(tables, grid.rows)
        return Pointed.of(spelt, on_words.gather(1, owners), source.width, *places)

    def follow(
        self, matches: Tensor | None, pointed: Pointed, words: Tensor, folded: Tensor
    ) -> Tensor:
        """The matches (M, C) after one more symbol (M,) of some of the words."""
        if matches is None:
            return pointed.starts.index_select(0, words)
        longer = pad(matches, (1, -1))
        longer += (longer != WHOLE - 1) & (longer != MATCHES - 1)
        return longer.mul_(pointed.before.index_select(0, words) == folded[:, None].int())

    def forward(
        self, logits: Tensor, outputs: Tensor, pointed: Pointed, words: Tensor, matches: Tensor
    ) -> Tensor:
        """Logits (M, V) with the source's characters, and with columns for the extra symbols."""
        bonuses = self.bonus(outputs).float() + self.first_bonuses
        shift = torch.maximum(logits.amax(1), bonuses.amax(1)).detach()[:, None]
        bonuses, known = (bonuses - shift).exp(), logits.size(1)
        mass = pointed.bag.index_select(0, words) * bonuses[:, :1]
        mass = mass + pad((logits - shift).exp(), (0, mass.size(1) - known))
        add = add_sparse if matches.is_cpu else add_dense
        return (add(mass, bonuses, pointed, words, matches) + 1e-30).log()


def add_sparse(
    mass: Tensor, bonuses: Tensor, pointed: Pointed, words: Tensor, matches: Tensor
) -> Tensor:
    """Adds to the mass (M, V) that of the characters with a match, which are few."""
    found = torch.from_numpy((matches.numpy() > 0).ravel().nonzero()[0])
    rows = found // matches.size(1)
    places = found + (words[rows] - rows) * matches.size(1)
    bonus = bonuses.flatten().index_select(0, rows * MATCHES + matches.flatten()[found])
    weights = pointed.weights.flatten().index_select(0, places) * bonus
    columns = pointed.symbols.flatten()[places]
    return mass.flatten().index_add(0, rows * mass.size(1) + columns, weights).view_as(mass)


def add_dense(
    mass: Tensor, bonuses: Tensor, pointed: Pointed, words: Tensor, matches: Tensor
) -> Tensor:
    """The plain twin of `add_sparse`, which does not wait for a GPU."""
    weights = pointed.weights[words] * bonuses.gather(1, matches.long()) * (matches > 0)
    return mass.scatter_add(1, pointed.symbols[words], weights)


def _codes(beginnings: Tensor, symbols: Symbols) -> Tensor:
    """One number for the first symbols (..., D) of each word, whatever its case and joiners."""
    joined = beginnings[..., :1] == JOIN_LEFT
    letters = beginnings[..., 1 : COMPARED + 1].where(joined, beginnings[..., :COMPARED])
    letters = symbols.folded(letters).masked_fill(letters <= JOIN_RIGHT, START)
    return (letters << 15 * torch.arange(COMPARED, device=letters.device)).sum(-1)
