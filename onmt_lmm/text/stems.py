"""Cutting words into a stem and an ending, from the words and what they translate.

A cut is good if its stem starts many other words and its ending ends many other words. The two
counts define each other, so they are found in turn, with each word shared out over its cuts.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onmt_lmm.text.words import is_protected

_SHORTEST_STEM, _LONGEST_ENDING = 2, 20
_ROUNDS = 20
# Any two letters start many words, so for some rounds such stems are held back.
_FIRST_ROUNDS, _HELD_BACK = 3, 0.02
# An ending of this many stems is half believed. Its weight levels off, or no word would be cut.
_PRODUCTIVE = 60
_TOKEN_WEIGHT = 0.25  # a word counts for its stem as its frequency to this power
_KIN_WEIGHT = 0.5  # the power of how many words start with the stem and translate the same word
_NEW_STEM = 0.7  # a stem of no other word counts as this to the power of its length


def cuts(word: str) -> Sequence[int]:
    """The lengths that the word's stem may have. An apostrophe or a hyphen goes with the ending."""
    first = max(_SHORTEST_STEM, len(word) - _LONGEST_ENDING)
    if word.isalpha():
        return range(min(first, len(word)), len(word) + 1)
    if is_protected(word):
        return [len(word)]
    places = range(first, len(word))
    inside = [cut for cut in places if word[cut - 1] not in "'’-" and not word[cut].isdigit()]
    return [*inside, len(word)]


def merit(stems: Any, endings: Any, length: Any) -> Any:
    """Of a cut, or an array of cuts, from how many other words have its stem and its ending."""
    return (stems + _NEW_STEM**length) * endings / (endings + _PRODUCTIVE)


def stem_lengths(counts: Mapping[str, int], senses: Mapping[str, int]) -> dict[str, int]:
    """Where to cut each word, given how often each occurs, and what some of them translate."""
    stem_ids: dict[str, int] = {}
    ending_ids = {"": 0}
    rows = [
        (
            number,
            cut,
            stem_ids.setdefault(word[:cut], len(stem_ids)),
            ending_ids.setdefault(word[cut:], len(ending_ids)),
        )
        for number, word in enumerate(counts)
        for cut in cuts(word)
    ]
    word, length, stem, ending = np.array(rows).T
    weight = np.fromiter(counts.values(), float)[word] ** _TOKEN_WEIGHT

    def others(ids: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return (np.bincount(ids, shares)[ids] - shares).clip(0)

    sense = np.array([senses.get(each, -1) for each in counts])[word]
    family = np.unique(stem * (sense.max() + 2) + sense, return_inverse=True)[1]
    support = (1 + others(family, (sense >= 0).astype(float))) ** _KIN_WEIGHT
    merits = np.ones(len(rows))
    for turn in range(_ROUNDS):
        share = merits / np.bincount(word, merits)[word]
        merits = support * merit(others(stem, share * weight), others(ending, share), length)
        if turn < _FIRST_ROUNDS:
            merits[(length == _SHORTEST_STEM) & (ending > 0)] *= _HELD_BACK
        merits[ending == 0] += np.finfo(np.float32).tiny  # with no evidence, a word stays whole
    best = np.lexsort((-merits, word))[np.flatnonzero(np.diff(word, prepend=-1))]
    return dict(zip(counts, length[best].tolist()))
