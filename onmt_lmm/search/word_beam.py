"""The outer search: the best sentences, a word at a time, with its books in tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Callable, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from onmt_lmm.data.layout import Grid, to_device
from onmt_lmm.model import hashing
from onmt_lmm.model.state import State, select_rows
from onmt_lmm.search import constraints
from onmt_lmm.search.character_beam import (
    IMPOSSIBLE,
    LEAST_ROOM,
    MUST_END,
    CharacterBeam,
    Choices,
    Found,
    living,
    row_numbers,
    take,
)
from onmt_lmm.search.constraints import Limits
from onmt_lmm.search.goals import Beam, Goal, Hypothesis
from onmt_lmm.search.history import History, Record
from onmt_lmm.search.interface import WordModel
from onmt_lmm.search.loops import closing_loops
from onmt_lmm.search.replay import Replay
from onmt_lmm.text.inventory import END_OF_SENTENCE, JOIN_RIGHT, PAD, START

_LEAST_WORDS = 32  # that a graph has room for
_FEWEST_SENTENCES = 64  # A graph for fewer would be no faster, so a batch is not shrunk below this.
_LEFT = 7 / 8  # With no graphs, ended sentences are dropped once only this share goes on.


def _rounded(sentences: int) -> int:
    """Up to a power of four, so that a shrinking batch needs few graphs."""
    return 4 ** math.ceil(math.log2(sentences) / 2)


def _directly(step: Callable, *arguments: Any) -> Any:
    return step(*arguments)


class _Prefixes(NamedTuple):
    """K of each of S sentences."""

    totals: Tensor  # (S, K) their log-probabilities, or −∞ for an empty place
    words: Tensor  # (S, K, T) each one's last, with its last symbol first
    parents: Tensor  # (S, K) each one's row of the model's state before that word
    hashes: Tensor  # (S, K, ·) of all its words, the latest first, and then zeros
    counts: Tensor  # (S, K, 2 + X) of its symbols, its characters and each span
    paid: Tensor | None  # (S, K, L) its attention in all, if that is penalised
    length: Tensor  # (S, 1) in words
    finished: Tensor  # (S, n) the best scores of whole translations


class WordBeam:
    def __init__(
        self,
        model: WordModel,
        beam: Beam,
        device: torch.device,
        next_words: Callable[[Choices, int, Any], Found] | None = None,
    ) -> None:
        """`next_words` takes the place of the `CharacterBeam`."""
        self._model, self._beam, self._device = model, beam, device
        self._next_words = next_words or CharacterBeam(model, beam)
        self._ignored = constraints.ignored_of(beam, device)

    def __call__(
        self,
        memory: State,
        state: State,
        goals: Sequence[Goal],
        replay: Replay | None = None,
        replayed: int = 0,
    ) -> list[list[Hypothesis]]:
        """Up to `n_best` translations of each sentence, best first.

        The model's memory and its first state have a row for each sentence. Once at most
        `replayed` sentences are left, their steps have fixed shapes and go through `replay`.
        """
        limits = constraints.limits_of(goals, self._beam, self._device)
        given, history = constraints.given_of(goals, self._device), History(goals)
        prefixes, sentences = self._empty(limits), np.arange(len(goals))
        alive, longest = np.ones(len(goals), bool), max(self._beam.longest_word, given.longest)
        graphs = None
        while left := int(alive.sum()):
            size, length = len(prefixes.totals), len(history)
            if replay and _rounded(left) <= replayed:
                wanted = size if graphs and size <= _FEWEST_SENTENCES else _rounded(left)
                graphs, room = replay, max(_LEAST_WORDS, 1 << length.bit_length())
            else:
                wanted, room = left if left <= _LEFT * size else size, length // 4 * 4 + 4
            if wanted != size:  # Any rows that fill the batch up are dead copies of the first.
                rows = np.pad(alive.nonzero()[0], (0, wanted - left))
                both = select_rows((memory, limits, prefixes), *to_device(self._device, rows))
                (memory, limits, prefixes), sentences = both, sentences[alive]
                prefixes.totals[left:].fill_(IMPOSSIBLE)
            prefixes = prefixes._replace(hashes=constraints.with_room(prefixes.hashes, room))
            allowed = given.allowed if length < given.words else None
            state, run = self._model.with_room(state, room), graphs or _directly
            before, state, choices, attention = run(
                self._advance, memory, state, prefixes, limits, allowed, bool(graphs)
            )
            found = self._next_words(choices, longest, graphs)
            books = before, limits, choices.grid, attention
            prefixes, table = run(self._close, *books, choices.rules.first, found)
            record = Record.read(table, len(sentences))
            if (stuck := record.stuck[:, 0]).any():
                prefixes, table = self._close(*books, *self._ended(stuck, choices, found))
                record = Record.read(table, len(sentences))
            history.add(sentences, record, stuck, attention)
            alive = record.alive.any(1)
        return history.best(self._beam.n_best)

    def _empty(self, limits: Limits) -> _Prefixes:
        """Each sentence has one prefix, whose word is the start symbol."""
        shape, zeros = (len(limits.table), self._beam.prefixes), limits.table.new_zeros
        spans = 0 if limits.spans is None else limits.spans.size(2)
        nothing = zeros(shape[0], 1, dtype=torch.float32)
        return _Prefixes(
            totals=pad(nothing, (0, shape[1] - 1), value=IMPOSSIBLE),
            words=pad(zeros(*shape, 1) + START, (0, LEAST_ROOM - 1), value=PAD),
            parents=torch.arange(shape[0], device=self._device)[:, None].expand(shape),
            hashes=zeros(*shape, 1),
            counts=zeros(*shape, 2 + spans),
            paid=None,
            length=zeros(shape[0], 1),
            finished=nothing.new_full((shape[0], self._beam.n_best), IMPOSSIBLE),
        )

    def _advance(
        self,
        memory: State,
        state: State,
        prefixes: _Prefixes,
        limits: Limits,
        allowed: Tensor | None,
        full: bool,
    ) -> tuple[_Prefixes, State, Choices, Tensor]:
        """Runs the model's word level. The prefixes come back as a copy that `_close` leaves be."""
        beam, grid = self._beam, living(prefixes.totals, full)
        state = select_rows(state, grid.items(prefixes.parents))
        step = self._model.advance(memory, state, grid.items(prefixes.words), grid)
        rules = constraints.next_rules(
            limits, prefixes.length, prefixes.counts[..., 1], allowed, beam
        )
        if beam.blocking:
            barred = beam.blocking.barred(prefixes.hashes, self._ignored)
            free = prefixes.length >= limits.table[:, 2:3]
            rules = rules._replace(barred=barred * free[..., None])
        scores = step.patterns + grid.items(prefixes.totals)[:, None]
        attends = beam.keep_attention or beam.coverage_penalty
        attention = grid.padded(step.attention.float()) if attends else prefixes.totals[..., None]
        return prefixes, step.state, Choices(step.words, grid, scores, rules), attention

    def _close(
        self,
        before: _Prefixes,
        limits: Limits,
        grid: Grid,
        attention: Tensor,
        first: Tensor,
        found: Found,
    ) -> tuple[_Prefixes, Tensor]:
        """Makes the words that were found into prefixes and whole translations, and records them.

        A sentence is settled once n translations score as well as its best prefix would if it
        ended now. With no length penalty, going on could not find better. With one it might, but
        mostly by growing too long.
        """
        beam, (totals, words, parents, stopped) = self._beam, found
        own, earlier = hashing.of_reversed(words), take(before.hashes, parents)
        ended, keys = words[..., 0] == END_OF_SENTENCE, own + parents
        twins = (keys[..., None] == keys[:, None]).tril(-1).any(2)  # but for their patterns
        possible = ~twins & (totals > totals.amax(1, keepdim=True) - beam.pruning)
        added = torch.stack([(words != PAD).sum(2) * ~ended, (words > JOIN_RIGHT).sum(2)], 2)
        if limits.spans is not None:
            added = torch.cat([added, (words[..., None] == limits.spans[:, None, :1]).sum(2)], 2)
        counts = take(before.counts, parents) + added
        closing = closing_loops(earlier, limits.table[:, 3:4])
        loops = (closing & (earlier[..., : closing.size(2)] == own[..., None])).any(2)
        if limits.spans is not None:
            loops |= ((counts[..., 2:] > limits.spans[:, 1:]) & (added[..., 2:] > 0)).any(2)
        kept = possible & ~(
            loops & (before.length >= limits.table[:, 2:3].clamp(min=beam.min_words))
        )
        stuck = possible.any(1, keepdim=True) & ~kept.any(1, keepdim=True)
        totals = totals.where(kept, IMPOSSIBLE)
        scores, paid = totals / beam.length_penalty(counts[..., 0] + 1.0), None
        if beam.coverage_penalty:
            paid = take(attention if before.paid is None else attention + before.paid, parents)
            scores = scores - beam.coverage_penalty(paid)
        whole, going = scores.where(ended, IMPOSSIBLE), totals.masked_fill(ended, IMPOSSIBLE)
        finished = torch.cat([before.finished, whole], 1).topk(beam.n_best).values
        settled = finished[:, -1:] >= scores.gather(1, going.argmax(1, keepdim=True))
        going = going.masked_fill(settled, IMPOSSIBLE)
        unlikely = totals - before.totals.gather(1, parents) < math.log(0.5)
        limited = unlikely & (first.gather(1, parents) == MUST_END)
        flags = going > IMPOSSIBLE, stuck, stopped[:, None] > totals, limited
        rows, hashes = (
            row_numbers(grid).gather(1, parents),
            torch.cat([own[..., None], earlier[..., :-1]], 2),
        )
        after = _Prefixes(going, words, rows, hashes, counts, paid, before.length + 1, finished)
        return after, Record.table(totals, whole, parents, *flags, words)

    def _ended(self, stuck: np.ndarray, choices: Choices, found: Found) -> tuple[Tensor, Found]:
        """The first rows of the grammar and the words, where the stuck sentences have to end."""
        (words, grid, scores, rules), padded = (
            choices,
            np.pad(stuck, (0, len(found.scores) - len(stuck))),
        )
        (ends,) = to_device(self._device, padded[:, None])
        (rows,) = ends[grid.rows, 0].nonzero().T
        ending = Grid(grid.shape, grid.places[rows])
        log_probs = self._model.begin(words, rows, torch.zeros_like(rows), ending).log_probs
        totals = scores[:, 0].index_add(0, rows, log_probs[:, END_OF_SENTENCE])
        last = pad(
            found.words.new_full((1,), END_OF_SENTENCE), (0, found.words.size(2) - 1), value=PAD
        )
        return rules.first.masked_fill(ends, MUST_END), Found(
            grid.padded(totals[:, None], IMPOSSIBLE)[..., 0].where(ends, found.scores),
            last.where(ends[..., None], found.words),
            torch.arange(grid.shape[1], device=self._device).where(ends, found.prefixes),
            found.stopped.masked_fill(ends[:, 0], IMPOSSIBLE),
        )
