"""The outer search: the best sentences, a word at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Callable, NamedTuple

import numpy as np
import torch
from torch import Tensor

from onmt_lmm.model.layout import FIRST_WORD, LAST_WORD
from onmt_lmm.search.character_beam import CharacterBeam, Choice
from onmt_lmm.search.dense_beam import DenseBeam
from onmt_lmm.search.interface import SpellingModel, WordModel
from onmt_lmm.search.sampler import Sampler, Sampling
from onmt_lmm.search.sparse_beam import SparseBeam
from onmt_lmm.text.inventory import Spelling

Words = tuple[Spelling, ...]


@dataclass(frozen=True)
class Beam:
    size: int = 5
    char_size: int = 2
    n_best: int = 1
    min_words: int = 0
    longest_word: int = 256  # in symbols
    # Prefixes of equally many words compete, which favours short, common ones that put off the
    # rest. So each is credited with this many nats for each symbol that it has got through.
    reward: float = 0.0
    # What the log-probability of a sentence is divided by, given its symbols and its end.
    length_penalty: Callable[[int], float] = lambda length: 1.0
    # What falls this many nats behind its sentence's best is dropped.
    margin: float = math.inf
    barred: Callable[[Words], bool] | None = None  # whether a prefix may not have its last word
    # What is taken off a sentence's score, given the attention (L,) that its words paid in all.
    coverage_penalty: Callable[[Tensor], float] | None = None
    keep_attention: bool = False
    sampling: Sampling | None = None  # of one translation for each sentence

    def score(self, log_prob: float, symbols: int) -> float:
        return log_prob / self.length_penalty(symbols + 1)

    @property
    def prunes(self) -> bool:
        """Pruning would leave too few for a list, a second ranking or a way round a repeat."""
        needs_more = self.n_best > 1 or self.barred or self.coverage_penalty
        return self.margin < math.inf and not needs_more

    def inside_words(self, model: SpellingModel, constrained: bool = False) -> CharacterBeam:
        if self.sampling:
            return Sampler(model, 1, 1, self.longest_word, sampling=self.sampling)
        kind = SparseBeam if model.device.type == "cpu" or constrained else DenseBeam
        width, margin = self.size * self.char_size, self.margin if self.prunes else math.inf
        return kind(model, width, self.size, self.longest_word, self.reward, margin)


class Goal(NamedTuple):
    """What one sentence's translation is held to."""

    most_words: int
    start: Sequence[Spelling] = ()

    def forced(self, length: int) -> Spelling | None:
        if length < len(self.start):
            return self.start[length]
        return LAST_WORD if length >= self.most_words else None


class Hypothesis(NamedTuple):
    words: Words
    log_prob: float
    score: float
    attention: tuple[Tensor, ...]  # for each word and the end, if it is kept


class _Prefix(NamedTuple):
    sentence: int
    parent: int  # its place among the prefixes before
    words: Words = (FIRST_WORD,)
    symbols: int = 0  # in the words after that one
    merit: float = 0.0  # the log-probability, with the reward for the symbols
    attention: tuple[Tensor, ...] = ()

    def ended(self, beam: Beam) -> Hypothesis:
        log_prob = self.merit - beam.reward * self.symbols
        score = beam.score(log_prob, self.symbols)
        if beam.coverage_penalty:
            score -= beam.coverage_penalty(torch.stack(self.attention).sum(0))
        return Hypothesis(self.words[1:], log_prob, score, self.attention)


def _barred(beam: Beam, prefixes: list[_Prefix], prefix: int, word: Spelling) -> bool:
    return beam.barred is not None and beam.barred((*prefixes[prefix].words, word))


def _settled(finished: list[Hypothesis], alive: list[_Prefix], beam: Beam) -> bool:
    """Whether n finished sentences score as well as the best living prefix would if it ended now.

    With no length penalty or reward, going on could not find better. With them it might, but
    mostly by growing too long.
    """
    if not alive or len(finished) < beam.n_best:
        return not alive
    bar = alive[0].ended(beam).score
    return sum(done.score >= bar for done in finished) >= beam.n_best


def search(model: WordModel, goals: Sequence[Goal], beam: Beam) -> list[list[Hypothesis]]:
    """Up to `n_best` translations of each sentence, best first."""
    next_words = beam.inside_words(model, any([beam.barred, *(goal.start for goal in goals)]))
    finished: list[list[Hypothesis]] = [[] for _ in goals]
    prefixes = [_Prefix(sentence, sentence) for sentence in range(len(goals))]
    attends = beam.keep_attention or beam.coverage_penalty
    for length in count():
        if not prefixes:
            break
        sentences, parents, histories, _, merits, _ = zip(*prefixes)
        patterns, weights = model.advance(sentences, parents, [words[-1] for words in histories])
        going, owners = np.unique(sentences, return_inverse=True)
        choice = Choice(
            patterns + patterns.new_tensor(merits)[:, None],
            owners,
            [goals[sentence].forced(length) for sentence in going],
            may_end=length >= beam.min_words,
            barred=partial(_barred, beam, prefixes) if beam.barred else None,
        )
        old, prefixes, weights = prefixes, [], weights.float().cpu() if attends else weights
        for sentence, candidates in zip(going.tolist(), next_words(choice)):
            alive = []
            for parent, word, merit in candidates:
                _, _, words, symbols, _, attention = old[parent]
                attention = (*attention, weights[parent]) if attends else ()
                if word == LAST_WORD:
                    ended = _Prefix(
                        sentence, parent, words, symbols, merit - beam.reward, attention
                    )
                    finished[sentence].append(ended.ended(beam))
                else:
                    words, symbols = (*words, word), symbols + len(word)
                    alive.append(_Prefix(sentence, parent, words, symbols, merit, attention))
            if not _settled(finished[sentence], alive, beam):
                prefixes += alive
    return [sorted(found, key=lambda done: -done.score)[: beam.n_best] for found in finished]
