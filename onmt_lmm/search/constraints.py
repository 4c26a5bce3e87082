"""The sentences' goals as tensors, and the rules that follow from them for each word."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from onmt_lmm.data.layout import padded_rows, to_device
from onmt_lmm.model import hashing
from onmt_lmm.search.character_beam import MAY_END, MUST_END, Rules
from onmt_lmm.search.goals import Beam, Goal, OneOf
from onmt_lmm.text.inventory import PAD, START, Spelling

_NO_LIMIT = 1 << 24


class Limits(NamedTuple):
    """With a row for each sentence."""

    # Its most words and characters, its given words, the most times in a row of a phrase of words
    # and of one of symbols, and the seed of its first word.
    table: Tensor  # (S, 6)
    spans: Tensor | None  # (S, 2, X) the symbols that stand for spans, and how often each may


class Given(NamedTuple):
    """The words that sentences have to begin with."""

    allowed: Tensor | None  # as in `Rules`
    words: int  # the most that a sentence has
    longest: int  # in symbols


def _seed(sentence: Any) -> Any:
    return 1 + sentence * _NO_LIMIT


def limits_of(goals: Sequence[Goal], beam: Beam, device: torch.device) -> Limits:
    rows = [(g.most_words, g.most_characters, len(g.start), *g.repeats[::2]) for g in goals]
    table = np.ceil(np.array(rows, float) + np.array([0, 0, 0, 1, 1]) * beam.extra_repeats)
    table = np.c_[table.clip(max=_NO_LIMIT).astype(np.int64), _seed(np.arange(len(goals)))]
    spans = None
    if most := max(len(goal.repeats.spans) for goal in goals):
        spans = np.full((len(goals), 2, most + -most % 4), -1)
        for own, goal in zip(spans, goals):
            own[:, : len(goal.repeats.spans)] = (
                [*goal.repeats.spans],
                [*goal.repeats.spans.values()],
            )
    return Limits(*to_device(device, table, spans))


def given_of(goals: Sequence[Goal], device: torch.device) -> Given:
    spellings: list[Spelling] = []
    seeds: list[int] = []
    for sentence, goal in enumerate(goals):
        for seed, word in enumerate(goal.start, _seed(sentence)):
            spellings += word.spellings if isinstance(word, OneOf) else [word]
            seeds += [seed] * (len(spellings) - len(seeds))
    words = max(len(goal.start) for goal in goals)
    if not words:
        return Given(None, 0, 0)
    lengths = np.fromiter(map(len, spellings), np.int64)
    symbols = torch.from_numpy(np.fromiter(chain(*spellings), np.int64))
    starts = torch.zeros_like(symbols).index_fill_(0, torch.tensor(lengths.cumsum() - lengths), 1)
    hashes = hashing.extended(hashing.before_each(symbols, starts), symbols)
    table = hashing.edges((hashes + torch.tensor(np.repeat(seeds, lengths)).long()).unique())
    # Tables of a few sizes need few graphs.
    spare = max(1024, 1 << len(table).bit_length()) - len(table)
    table = torch.cat([table, table.new_full((spare,), torch.iinfo(torch.long).max)])
    return Given(to_device(device, table)[0], words, int(lengths.max(initial=0)))


def ignored_of(beam: Beam, device: torch.device) -> Tensor:
    """The hashes of the words that `beam.blocking` ignores."""
    words = [(PAD,), *(word[::-1] for word in beam.blocking.ignored)] if beam.blocking else [(PAD,)]
    return to_device(device, hashing.of_reversed(padded_rows(words, PAD)))[0]


def next_rules(
    limits: Limits, words: Tensor, characters: Tensor, allowed: Tensor | None, beam: Beam
) -> Rules:
    """For prefixes with this many words (S, 1) and characters (S, K)."""
    most_words, most_characters, given, _, in_a_row, seeds = limits.table.split(1, 1)
    free, enough = words >= given, words >= beam.min_words
    full = (words >= most_words) | (enough & (characters >= most_characters))
    first = torch.where(enough & free, MAY_END, START).where(~(full & free), MUST_END)
    if allowed is None:
        return Rules(first, in_a_row[:, 0])
    return Rules(
        first, in_a_row.where(free, _NO_LIMIT)[:, 0], ((seeds + words) * ~free)[:, 0], allowed
    )


def with_room(hashes: Tensor, words: int) -> Tensor:
    """The hashes (S, K, ·) of prefixes' words, with places for this many."""
    return pad(hashes, (0, words - hashes.size(2))) if hashes.size(2) < words else hashes
