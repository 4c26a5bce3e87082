"""The inner search: the next words of every sentence. The rules that its forms share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Callable, NamedTuple

import numpy as np
import torch
from torch import Tensor

from onmt_lmm.data.layout import to_device
from onmt_lmm.model.state import State
from onmt_lmm.search.interface import SpellingModel
from onmt_lmm.text.inventory import (
    END_OF_SENTENCE,
    END_OF_WORD,
    JOIN_LEFT,
    JOIN_RIGHT,
    SPECIALS,
    START,
    Spelling,
)


@lru_cache
def transitions(symbols: int) -> np.ndarray:
    """Row s has 0 for what may follow the special symbol s, else −∞. The last is for characters."""
    character = len(SPECIALS)
    table = np.full((character + 1, symbols), -np.inf, np.float32)
    table[[START, JOIN_LEFT, character], character:] = 0
    table[START, JOIN_LEFT] = table[character, JOIN_RIGHT] = 0
    table[[JOIN_RIGHT, character], END_OF_WORD] = 0
    return table


class OneOf:
    """A word that search has to choose among some spellings. Only the sparse beam takes it."""

    def __init__(self, spellings: Iterable[Spelling]) -> None:
        self.next_symbols: dict[Spelling, set[int]] = {}  # after each beginning
        for spelling in spellings:
            for length, symbol in enumerate(spelling):
                self.next_symbols.setdefault(spelling[:length], set()).add(symbol)

    def __len__(self) -> int:
        return 1 + max(map(len, self.next_symbols))


class Candidate(NamedTuple):
    prefix: int  # the one that the word extends
    word: Spelling
    score: float  # of the prefix and the word together
    cut: bool = False  # whether the limit on a word's length stopped a better one


class BeamState(NamedTuple):
    """Where S sentences stand, with N prefixes in all."""

    state: State  # the model's, of the prefixes
    scores: Tensor  # (N, P) of each prefix with each pattern
    owners: np.ndarray  # (N,) each prefix's sentence, in order
    forced: Sequence[Spelling | OneOf | None]  # each sentence's next word, if it is given
    must_end: np.ndarray  # (N,) whether each prefix has reached a limit
    may_end: bool = False
    barred: Callable[[int, Spelling], bool] | None = None  # after a prefix


@dataclass
class CharacterBeam:
    """Finds each sentence's `keep` best next words, with `width` partial words in all.

    A sentence's prefixes share one beam. A word's first move is its prefix and its pattern.
    A word is an optional left joiner, one or more characters, an optional right joiner and the
    end-of-word symbol. Other symbols are ruled out without renormalising, so a word's score is
    its log-probability under the model, plus `reward` for each symbol. A word that falls `margin`
    behind its sentence's best, finished or not, is dropped.
    """

    model: SpellingModel
    width: int
    keep: int
    longest: int  # in symbols, with the joiners and the end
    reward: float = 0.0
    margin: float = math.inf
    grace: float = 0.0  # A partial word is dropped once this much more would not make it a keeper.

    def __call__(self, beam: BeamState) -> list[list[Candidate]]:
        """Each sentence's candidates, best first."""
        raise NotImplementedError

    def _tensor(self, array: np.ndarray) -> Tensor:
        return to_device(self.model.device, array)[0]

    def _first_moves(self, beam: BeamState) -> Tensor:
        """The scores (N, P), with −∞ for what is ruled out."""
        scores = beam.scores.clone()
        scores[:, 1:].masked_fill_(self._tensor(beam.must_end)[:, None], -torch.inf)
        return scores

    def _allowed(
        self,
        log_probs: Tensor,
        beam: BeamState,
        step: int,
        prefixes: np.ndarray,
        last: np.ndarray,
        patterns: np.ndarray,
    ) -> np.ndarray:
        """The log-probabilities (M, V), with −∞ for what may not follow each partial word."""
        rules = transitions(log_probs.size(1))[np.minimum(last, len(SPECIALS))]
        if step == 0:
            must_end = beam.must_end[prefixes]
            rules[must_end] = -np.inf
            rules[(must_end | beam.may_end) & (patterns == 0), END_OF_SENTENCE] = 0
        if any(beam.forced):
            words = (word if isinstance(word, tuple) else () for word in beam.forced)
            symbols = [word[step] if step < len(word) else -1 for word in words]
            given = np.array(symbols)[beam.owners[prefixes]]
            (rows,) = (given >= 0).nonzero()
            rules[rows] = -np.inf
            rules[rows, given[rows]] = 0
        return rules + log_probs.cpu().numpy()

    def _kept(self, found: Iterable[Candidate], stopped: float) -> list[Candidate]:
        """The distinct candidates within the margin, of some that come best first.

        `stopped` is the score of the best partial word that ran into the limit.
        """
        distinct: dict[tuple[int, Spelling], Candidate] = {}
        bar = -math.inf
        for each in found:
            if each.score > bar:
                distinct.setdefault(each[:2], each._replace(cut=stopped > each.score))
                bar = max(bar, each.score - self.margin)
        return [*distinct.values()]
