"""A second search for the sentences whose translation stutters.

Where the next word is hard to guess, every prefix in the beam may put it off with a comma or an
article, again and again. The model scores that badly, but nothing better is left in the beam.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Callable

from onmt_lmm.model.state import State
from onmt_lmm.search.interface import WordModel
from onmt_lmm.search.word_beam import Beam, Goal, Hypothesis, search

_REPEATS = 2


def _stutters(found: Hypothesis) -> bool:
    return len(found.words) - len(set(found.words)) >= _REPEATS


def search_with_retry(
    model: WordModel,
    start: Callable[[Sequence[int]], State],
    goals: Sequence[Goal],
    beam: Beam,
    reward: float,
) -> list[list[Hypothesis]]:
    """The best of both searches, by score. `start` gives some sentences' first state."""
    found = search(model, start(range(len(goals))), goals, beam)
    again = [number for number, best in enumerate(found) if best and _stutters(best[0])]
    if reward > beam.reward and again:
        second = search(
            model, start(again), [goals[n] for n in again], replace(beam, reward=reward)
        )
        for number, more in zip(again, second):
            distinct: dict[object, Hypothesis] = {}
            for each in sorted([*found[number], *more], key=lambda done: -done.score):
                distinct.setdefault(each.words, each)
            found[number] = [*distinct.values()][: beam.n_best]
    return found
