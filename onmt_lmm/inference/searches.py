"""What the two ways to search a batch have in common: by word with our beam, or flat."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple, Protocol

from torch import Tensor

from onmt_lmm.data.batches import Batch, Pair
from onmt_lmm.data.lengths import LengthLimit
from onmt_lmm.inference.sentences import join_sentences
from onmt_lmm.inference.terms import Term
from onmt_lmm.search.goals import Cut, Goal
from onmt_lmm.search.loops import Blocking, Repeats
from onmt_lmm.text.inventory import Inventory, Spelling
from onmt_lmm.text.words import Word


class Attention(NamedTuple):
    words: list[str]  # of the translation, or its tokens, and then its end
    weights: list[list[float]]  # of each on the source's positions
    positions: Sequence[str] = ()  # their names


class Translation(NamedTuple):
    text: str
    score: float  # the log-probability over the length penalty, less any coverage penalty
    attention: Attention | None = None  # under `-attn_debug`
    cut: Cut | None = None  # the limit that it reached


def joined(sentences: Sequence[Sequence[Translation]], n_best: int) -> list[Translation]:
    """A line's best translations, from those of its sentences. Their scores are summed."""
    best, *others = sentences
    for later in others:
        both = (_followed(first, second) for first in best for second in later)
        best = heapq.nlargest(n_best, both, key=lambda each: each.score)
    return [*best]


def _followed(first: Translation, second: Translation) -> Translation:
    attention = first.attention or second.attention
    if (a := first.attention) and (b := second.attention):
        weights = [row + [0.0] * len(b.positions) for row in a.weights]
        weights += [[0.0] * len(a.positions) + row for row in b.weights]
        attention = Attention(a.words + b.words, weights, [*a.positions, *b.positions])
    text = join_sentences([first.text, second.text])
    return Translation(text, first.score + second.score, attention, first.cut or second.cut)


class Search(Protocol):
    def translate(
        self, batch: Batch, goals: Sequence[Goal], terms: Sequence[Sequence[Term]]
    ) -> list[list[Translation]]:
        """Each sentence's best translations, best first."""

    def log_probs(self, batch: Batch) -> Tensor:
        """The log-probability (B,) of each of the batch's targets."""

    def unit_log_probs(self, batch: Batch) -> list[list[float]]:
        """Those of each target's words or tokens, and then of its end."""

    def score(self, log_prob: float, words: Sequence[Spelling]) -> float:
        """The score that search would give these words."""


class Limits(NamedTuple):
    """On a translation's length. Words are tokens where the target is not spelled."""

    characters: LengthLimit | None
    words: float = math.inf
    words_a_position: float = 0.0  # of the source, and five more; 0 for no such limit

    def goal(self, pair: Pair, positions: int) -> Goal:
        by_ratio = int(positions * self.words_a_position + 5) if self.words_a_position else math.inf
        characters = self.characters(pair.characters) if self.characters else math.inf
        repeated = Repeats.of(pair.source[0], pair.text)
        return Goal(min(self.words, by_ratio), pair.target or (), characters, repeated, pair.text)


def blocking(n: int, ignored: Iterable[str], inventory: Inventory) -> Blocking:
    """Of repeated n-grams that hold no ignored word, whatever its joiners."""
    words = product(ignored, (False, True), (False, True))
    return Blocking(n, frozenset(inventory.spell(Word(*each)) for each in words))
