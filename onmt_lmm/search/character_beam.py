"""The inner search: the best next words of every sentence, a symbol at a time.

A sentence's prefixes share one beam. A word's first move is its prefix and its pattern. A word is
an optional left joiner, one or more characters, an optional right joiner and the end-of-word
symbol. Whatever is ruled out is masked without renormalising, so a word's score is its
log-probability under the model.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from onmt_lmm.data.layout import FullGrid, Grid, to_device
from onmt_lmm.model import hashing
from onmt_lmm.model.state import State, select_rows
from onmt_lmm.search.goals import Beam
from onmt_lmm.search.interface import SpellingModel, SymbolStep
from onmt_lmm.search.loops import LONGEST_RUN, closing_loops
from onmt_lmm.search.replay import Replay
from onmt_lmm.text.inventory import (
    END_OF_SENTENCE,
    END_OF_WORD,
    JOIN_LEFT,
    JOIN_RIGHT,
    PAD,
    SPECIALS,
    START,
    UNKNOWN,
)

IMPOSSIBLE = -torch.inf
# The rows of `grammar` that are not named after the last symbol.
MAY_END, MUST_END, CHARACTER = UNKNOWN, END_OF_SENTENCE, len(SPECIALS)
# A graph has this many steps, since the host has to wait after each to learn whether to go on.
_FIRST_STEPS, _MORE_STEPS = 8, 4
LEAST_ROOM = 16  # symbols


@lru_cache
def grammar(symbols: int) -> np.ndarray:
    """Each row has 0 for the symbols that may come next, and −∞ for the others."""
    table = np.full((CHARACTER + 1, symbols), -np.inf, np.float32)
    table[[START, MAY_END, JOIN_LEFT, CHARACTER], CHARACTER:] = 0
    table[[START, MAY_END], JOIN_LEFT] = table[CHARACTER, JOIN_RIGHT] = 0
    table[[JOIN_RIGHT, CHARACTER], END_OF_WORD] = table[[MAY_END, MUST_END], END_OF_SENTENCE] = 0
    return table


class Rules(NamedTuple):
    """What the next word is held to, in S sentences of K prefixes."""

    first: Tensor  # (S, K) the row of `grammar` for pattern 0. The others have `START`.
    in_a_row: Tensor  # (S,) how often a phrase of symbols may stand so
    seeds: Tensor | None = None  # (S,) 0 for a sentence whose word is not given
    allowed: Tensor | None = None  # a table of the given words' beginnings: each hash plus its seed
    barred: Tensor | None = None  # (S, K, ·) the hashes of words


class Choices(NamedTuple):
    words: State  # the model's, of the N living prefixes
    grid: Grid  # (S, K) of those
    scores: Tensor  # (N, P) of each prefix with each pattern
    rules: Rules


class Found(NamedTuple):
    """Each sentence's K best words, best first. The end of the sentence is one."""

    scores: Tensor  # (S, K) with their prefixes', or −∞ where there are fewer
    words: Tensor  # (S, K, T) with the last symbol first, and then padding
    prefixes: Tensor  # (S, K) each one's place in its sentence
    stopped: Tensor  # (S,) the best score of those that ran into the limit on a word's length


class _Books(NamedTuple):
    """Of W partial words and K whole ones in each sentence."""

    alive: Grid  # (S, W) of the partial words that are computed
    scores: Tensor  # (S, W)
    text: Tensor  # (S, W, T + 1) the latest symbol first, then padding, and last the prefix
    best: Tensor  # (S, K)
    best_text: Tensor  # (S, K, T + 1) without the ending
    state: State = None  # the model's, of the step before
    parents: Tensor | None = None  # (S, W) each partial word's row of that


def living(scores: Tensor, full: bool) -> Grid:
    """The places of a table that have a score, or all of them if its shape has to be `full`."""
    rows, columns = scores.shape
    if full:
        return FullGrid.sized(rows, columns, scores.device)
    return Grid((rows, columns), (scores > IMPOSSIBLE).flatten().nonzero()[:, 0])


def row_numbers(grid: Grid) -> Tensor:
    """The table of each item's place among the grid's items."""
    return grid.padded(torch.arange(len(grid.places), device=grid.places.device)[:, None])[..., 0]


def take(table: Tensor, places: Tensor) -> Tensor:
    """Some entries (S, K) of each sentence's rows (S, ·, D)."""
    return table.gather(1, places[..., None].expand(-1, -1, table.size(2)))


def first_moves(choices: Choices, beam: Beam) -> tuple[Tensor, Tensor, Tensor]:
    """The scores, prefixes and patterns (S, W) of the best ways to begin each sentence's word."""
    _, grid, scores, rules = choices
    moves, width, count = grid.padded(scores, IMPOSSIBLE), beam.partial_words, scores.size(1)
    others = torch.arange(count, device=moves.device) > 0
    moves = moves.masked_fill((rules.first == MUST_END)[..., None] & others, IMPOSSIBLE)
    moves = beam.sampling.only_drawn(moves) if beam.sampling else moves
    scores, chosen = pad(moves.flatten(1), (0, width), value=IMPOSSIBLE).topk(width)
    scores = scores.where(scores > scores[:, :1] - beam.pruning, IMPOSSIBLE)
    return scores, (chosen // count).clamp(max=grid.shape[1] - 1), chosen % count


class CharacterBeam:
    """It computes only the partial words that can still win. Under a `FullGrid` it computes every
    place in the beam instead, so that the steps keep their shapes and `replay` can repeat them."""

    def __init__(self, model: SpellingModel, beam: Beam) -> None:
        self._model, self._beam = model, beam
        self._grammars: dict[int, Tensor] = {}

    def __call__(self, choices: Choices, longest: int, replay: Replay | None = None) -> Found:
        depth = min(_FIRST_STEPS, longest) if replay else 1
        opening = choices, depth, depth == longest
        books = replay(self._open, *opening) if replay else self._open(*opening)
        while depth < longest and (
            books.scores[:, 0].max().item() > IMPOSSIBLE if replay else len(books.alive.places)
        ):
            steps = min(_MORE_STEPS, longest - depth) if replay else 1
            may_loop, depth = bool(replay) or depth >= LONGEST_RUN, depth + steps
            going_on = _with_room(books, depth), choices.rules, steps, depth == longest, may_loop
            books = replay(self._go_on, *going_on) if replay else self._go_on(*going_on)
        text, prefixes = (
            books.best_text[..., : -2 if replay else depth - 1],
            books.best_text[..., -1],
        )
        endings = torch.where(books.best_text[..., :1] == PAD, END_OF_SENTENCE, END_OF_WORD)
        return Found(books.best, torch.cat([endings, text], 2), prefixes, books.scores[:, 0])

    def _open(self, choices: Choices, steps: int, last: bool) -> _Books:
        (words, grid, _, rules), beam = choices, self._beam
        scores, prefixes, patterns = first_moves(choices, beam)
        alive, keep = living(scores, isinstance(grid, FullGrid)), beam.prefixes
        rows = alive.items(row_numbers(grid).gather(1, prefixes))
        step = self._model.begin(words, rows, alive.items(patterns), alive)
        text = pad(prefixes[..., None], (LEAST_ROOM, 0), value=PAD)
        books = _Books(
            alive, scores, text, scores.new_full((len(text), keep), IMPOSSIBLE), text[:, :keep]
        )
        first = rules.first.gather(1, prefixes).where(patterns == 0, START)
        books = self._choose(books, step, first, rules, last and steps == 1, False)
        return self._go_on(books, rules, steps - 1, last, False)

    def _go_on(self, books: _Books, rules: Rules, steps: int, last: bool, may_loop: bool) -> _Books:
        for left in reversed(range(steps)):
            assert books.parents is not None
            state, symbols = (
                select_rows(books.state, books.alive.items(books.parents)),
                books.text[..., 0],
            )
            step = self._model.spell(state, books.alive.items(symbols), books.alive)
            after = symbols.clamp(max=CHARACTER)
            books = self._choose(books, step, after, rules, last and not left, may_loop)
        return books

    def _choose(
        self,
        books: _Books,
        step: SymbolStep,
        after: Tensor,
        rules: Rules,
        last: bool,
        may_loop: bool,
    ) -> _Books:
        """One symbol more, `after` these rows (S, W) of the grammar."""
        beam, symbols = self._beam, step.log_probs.size(1)
        if symbols not in self._grammars:
            (self._grammars[symbols],) = to_device(after.device, grammar(symbols))
        totals = self._grammars[symbols][after].add_(books.scores[..., None])
        totals += books.alive.padded(step.log_probs, IMPOSSIBLE)
        _rule_out(totals, books.text, rules, may_loop)
        end = END_OF_SENTENCE if books.parents is None else END_OF_WORD
        ending = totals[..., end]
        if beam.sampling:
            totals = beam.sampling.only_drawn(totals)
            ending = ending if last else totals[..., end]
        best, kept = torch.cat([books.best, ending], 1).topk(beam.prefixes)
        best_text = take(torch.cat([books.best_text, books.text], 1), kept)
        totals[..., end].fill_(IMPOSSIBLE)
        scores, moves = totals.flatten(1).topk(beam.partial_words)
        # Log-probabilities only fall, so with no margin this loses no winner.
        bar = torch.maximum(best[:, :1], scores[:, :1]).sub_(beam.pruning)
        bar = bar if beam.sampling and last else bar.maximum(best[:, -1:])
        scores.masked_fill_(scores <= bar, IMPOSSIBLE)
        parents = moves // symbols
        text = take(books.text, parents)
        text = torch.cat([(moves % symbols)[..., None], text[..., :-2], text[..., -1:]], 2)
        rows = row_numbers(books.alive).gather(1, parents)
        alive = books.alive if isinstance(books.alive, FullGrid) else living(scores, False)
        return _Books(alive, scores, text, best, best_text, step.state, rows)


def _rule_out(totals: Tensor, text: Tensor, rules: Rules, may_loop: bool) -> None:
    """Masks the totals (S, W, V) of loops, of barred words, and of all but the given ones."""
    text, prefixes = text[..., :-1], text[..., -1]
    if may_loop:
        loops = closing_loops(text, rules.in_a_row[:, None], least=LONGEST_RUN)
        totals.scatter_(2, text[..., : loops.size(2)].where(loops, PAD), IMPOSSIBLE)
    if rules.allowed is None and rules.barred is None:
        return
    symbols = torch.arange(totals.size(2), device=totals.device)
    longer = hashing.extended(hashing.of_reversed(text)[..., None], symbols)
    if rules.barred is not None:
        repeats = (take(rules.barred, prefixes) == longer[..., END_OF_WORD, None]).any(2)
        totals[..., END_OF_WORD].masked_fill_(repeats, IMPOSSIBLE)
    if rules.allowed is not None and rules.seeds is not None:
        seeds = rules.seeds[:, None, None]
        absent = hashing.find(longer + seeds, rules.allowed) % 2 == 0
        totals.masked_fill_(absent & (seeds != 0), IMPOSSIBLE)


def _with_room(books: _Books, depth: int) -> _Books:
    room = books.text.size(2) - 1
    if depth <= room:
        return books
    text, best_text = (
        torch.cat([pad(each[..., :-1], (0, room), value=PAD), each[..., -1:]], 2)
        for each in (books.text, books.best_text)
    )
    return books._replace(text=text, best_text=best_text)
