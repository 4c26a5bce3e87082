"""The outer search: the best sentences, a word at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Callable, NamedTuple

import torch

from onmt_lmm.model.layout import FIRST_WORD, LAST_WORD
from onmt_lmm.search.character_beam import CharacterBeam
from onmt_lmm.search.interface import WordModel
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

    def score(self, log_prob: float, words: Sequence[Spelling]) -> float:
        return log_prob / self.length_penalty(sum(map(len, words)) + 1)


class Hypothesis(NamedTuple):
    words: tuple[Spelling, ...]
    log_prob: float


_VACANT = Hypothesis((FIRST_WORD,), -torch.inf)


def _settled(finished: list[Hypothesis], alive: list[Hypothesis], beam: Beam) -> bool:
    """Whether n finished sentences score as well as the best living prefix would if it ended now.

    With no length penalty or reward, going on could not find better. With them it might, but
    mostly by growing too long.
    """
    if not alive:
        return True
    bar = beam.score(alive[0].log_prob, alive[0].words[1:])
    return sum(beam.score(done.log_prob, done.words) >= bar for done in finished) >= beam.n_best


def search(model: WordModel, max_words: Sequence[int], beam: Beam) -> list[list[Hypothesis]]:
    """Up to `n_best` translations of each sentence, best first, within its own `max_words`."""
    next_words = CharacterBeam(model, beam.char_size, beam.size, beam.longest_word, beam.reward)
    finished: list[list[Hypothesis]] = [[] for _ in max_words]
    prefixes = {sentence: [Hypothesis((FIRST_WORD,), 0.0)] for sentence in range(len(max_words))}

    def tensor(values: list) -> torch.Tensor:
        return torch.tensor(values, device=model.device)

    def credit(words: Sequence[Spelling]) -> float:
        return beam.reward * sum(map(len, words))

    for length in count():
        patterns = model.advance([prefix.words[-1] for row in prefixes.values() for prefix in row])
        merits = tensor([[p.log_prob + credit(p.words) for p in row] for row in prefixes.values()])
        candidates = next_words(
            merits.unsqueeze(2) + patterns.unflatten(0, merits.shape),
            may_end=length >= beam.min_words,
            must_end=tensor([length >= max_words[sentence] for sentence in prefixes]),
        )
        going_on, rows, parents = {}, [], []
        for row, (sentence, old) in enumerate(prefixes.items()):
            alive, came_from = [], []
            for prefix, word, merit in candidates[row]:
                words = (*old[prefix].words, word)
                if word == LAST_WORD:
                    finished[sentence].append(Hypothesis(words[1:-1], merit - credit(words)))
                else:
                    alive.append(Hypothesis(words, merit - credit(words)))
                    came_from.append(prefix)
            if not _settled(finished[sentence], alive, beam):
                vacant = beam.size - len(alive)
                going_on[sentence] = alive + [_VACANT] * vacant
                rows.append(row)
                parents.append(came_from + [0] * vacant)
        if not going_on:
            break
        prefixes = going_on
        model.keep(tensor(rows), tensor(parents))
    return [
        sorted(found, key=lambda done: -beam.score(done.log_prob, done.words))[: beam.n_best]
        for found in finished
    ]
