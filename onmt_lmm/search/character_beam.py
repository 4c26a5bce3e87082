"""The inner search: the best next words of every sentence. Its rules, for both ways to run it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from onmt_lmm.search.interface import SpellingModel
from onmt_lmm.text.inventory import END_OF_WORD, JOIN_LEFT, JOIN_RIGHT, SPECIALS, START, Spelling

# A partial word is dropped once the reward for this many more symbols would not make it a keeper.
_SYMBOLS_OF_GRACE = 2


class Candidate(NamedTuple):
    prefix: int  # which of its sentence's prefixes the word extends
    word: Spelling
    merit: float  # of the prefix and the word together


@dataclass
class CharacterBeam:
    """Finds each sentence's `keep` best next words, with `width` partial words in all.

    A sentence's prefixes share one beam. A word's first move is its prefix and its pattern.
    A word is an optional left joiner, one or more characters, an optional right joiner and the
    end-of-word symbol. Other symbols are ruled out without renormalising, so a word's merit is
    its log-probability under the model, plus `reward` for each symbol. A word that falls `margin`
    behind its sentence's best, finished or not, is dropped.
    """

    model: SpellingModel
    width: int
    keep: int
    longest: int
    reward: float = 0.0
    margin: float = math.inf

    def __post_init__(self) -> None:
        self.grace = _SYMBOLS_OF_GRACE * self.reward
        # Row s says what may follow the special symbol s; the last row is for all characters.
        character = len(SPECIALS)
        follows = torch.full((character + 1, self.model.symbols), -torch.inf)
        follows[[START, JOIN_LEFT, character], character:] = 0
        follows[START, JOIN_LEFT] = follows[character, JOIN_RIGHT] = 0
        follows[[JOIN_RIGHT, character], END_OF_WORD] = 0
        self._follows = follows.to(self.model.device)

    def __call__(
        self, merits: Tensor, may_end: bool, must_end: Sequence[bool]
    ) -> list[list[Candidate]]:
        """Each sentence's candidates, best first, given the merits (S, k, P) of its
        prefixes with each pattern.

        The end of the sentence is a candidate if `may_end`, and the only one where `must_end`.
        """
        raise NotImplementedError

    def _kept(self, found: Iterable[Candidate]) -> list[Candidate]:
        """Of candidates that come best first. Two patterns may spell one word."""
        distinct: dict[tuple[int, Spelling], Candidate] = {}
        bar = -math.inf
        for each in found:
            if each.merit > bar:
                distinct.setdefault(each[:2], each)
                bar = max(bar, each.merit - self.margin)
        return [*distinct.values()]
