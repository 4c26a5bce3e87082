"""The outer search: the best sentences, a word at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Callable, NamedTuple

import torch

from onmt_lmm.model.layout import FIRST_WORD, LAST_WORD
from onmt_lmm.search.character_beam import CharacterBeam
from onmt_lmm.search.dense_beam import DenseBeam
from onmt_lmm.search.interface import SpellingModel, WordModel
from onmt_lmm.search.sparse_beam import SparseBeam
from onmt_lmm.text.inventory import Spelling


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
    # A prefix or a word that falls this many nats behind its sentence's best is dropped.
    margin: float = math.inf

    def score(self, log_prob: float, symbols: int) -> float:
        return log_prob / self.length_penalty(symbols + 1)

    def inside_words(self, model: SpellingModel) -> CharacterBeam:
        kind = SparseBeam if model.device.type == "cpu" else DenseBeam
        margin = self.margin if self.n_best == 1 else math.inf  # it would leave too few
        width = self.size * self.char_size
        return kind(model, width, self.size, self.longest_word, self.reward, margin)


class Hypothesis(NamedTuple):
    words: tuple[Spelling, ...]
    log_prob: float


class _Prefix(NamedTuple):
    words: tuple[Spelling, ...]
    symbols: int  # in those after `FIRST_WORD`
    merit: float  # the log-probability, with the reward for the symbols

    def log_prob(self, beam: Beam) -> float:
        return self.merit - beam.reward * self.symbols

    def score(self, beam: Beam) -> float:
        return beam.score(self.log_prob(beam), self.symbols)


def _settled(finished: list[_Prefix], alive: list[_Prefix], beam: Beam) -> bool:
    """Whether n finished sentences score as well as the best living prefix would if it ended now.

    With no length penalty or reward, going on could not find better. With them it might, but
    mostly by growing too long.
    """
    if not alive or len(finished) < beam.n_best:
        return not alive
    bar = alive[0].score(beam)
    return sum(done.score(beam) >= bar for done in finished) >= beam.n_best


def search(model: WordModel, max_words: Sequence[int], beam: Beam) -> list[list[Hypothesis]]:
    """Up to `n_best` translations of each sentence, best first, within its own `max_words`."""
    next_words = beam.inside_words(model)
    finished: list[list[_Prefix]] = [[] for _ in max_words]
    prefixes = {sentence: [_Prefix((FIRST_WORD,), 0, 0.0)] for sentence in range(len(max_words))}

    def tensor(values: list) -> torch.Tensor:
        return torch.tensor(values, device=model.device)

    for length in count():
        patterns = model.advance([prefix.words[-1] for row in prefixes.values() for prefix in row])
        merits = tensor([[prefix.merit for prefix in row] for row in prefixes.values()])
        candidates = next_words(
            merits.unsqueeze(2) + patterns.unflatten(0, merits.shape),
            may_end=length >= beam.min_words,
            must_end=[length >= max_words[sentence] for sentence in prefixes],
        )
        going_on, rows, parents = {}, [], []
        for row, (sentence, old) in enumerate(prefixes.items()):
            alive, came_from = [], []
            for prefix, word, merit in candidates[row]:
                words, symbols, _ = old[prefix]
                if word == LAST_WORD:
                    finished[sentence].append(_Prefix(words, symbols, merit - beam.reward))
                else:
                    alive.append(_Prefix((*words, word), symbols + len(word), merit))
                    came_from.append(prefix)
            if not _settled(finished[sentence], alive, beam):
                vacant = beam.size - len(alive)
                going_on[sentence] = alive + [_Prefix((FIRST_WORD,), 0, -math.inf)] * vacant
                rows.append(row)
                parents.append(came_from + [0] * vacant)
        if not going_on:
            break
        prefixes = going_on
        model.keep(tensor(rows), tensor(parents))
    ranked = (sorted(found, key=lambda done: -done.score(beam)) for found in finished)
    return [
        [Hypothesis(done.words[1:], done.log_prob(beam)) for done in found[: beam.n_best]]
        for found in ranked
    ]
