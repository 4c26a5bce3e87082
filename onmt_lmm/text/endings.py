"""Giving each ending a pattern of binary features, from the source words that come with it.

Turkish -dim, -dum and -tım all come with "I" and a past tense, and no stem takes two of them. So
they are forms of one ending, and share a pattern. Endings of like meaning get like patterns.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MOST_PATTERNS = 1024
_FEWEST_USES = 10  # a rarer ending joins the nearest pattern, and the speller tells them apart
_ALIKE = 0.7  # the cosine above which two endings may be one
_SHARED_STEMS = 0.1  # the share of its stems above which an ending contrasts with a pattern
_LETTER_GROUPS, _LONGEST_GROUP = 1000, 3
_OWN_EVIDENCE = 50  # the weight at which an ending's own source words count as much as its letters
_ROTATIONS = 30


class Ending(NamedTuple):
    text: str
    stems: frozenset[str]
    uses: int


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)


def _meanings(endings: Sequence[Ending], company: np.ndarray) -> np.ndarray:
    """How each ending's source words differ from the usual ones, as a unit vector.

    A rare ending has too few to tell, so it leans on what its letters mean in the others.
    """
    evidence = company.sum(1, keepdims=True).clip(1e-9)
    usual = company.sum(0).clip(1e-9) / evidence.sum()
    own = (company / evidence - usual) / usual**0.25
    groups = [
        {
            f"^{ending.text}$"[start : start + size]
            for size in range(1, _LONGEST_GROUP + 1)
            for start in range(len(ending.text) + 3 - size)
        }
        for ending in endings
    ]
    common = Counter(group for each in groups for group in sorted(each))
    names = [name for name, _ in common.most_common(_LETTER_GROUPS)]
    letters = np.array([[name in each for name in names] for each in groups], np.float32)
    trust = evidence / (evidence + _OWN_EVIDENCE)
    weighted = (letters * trust).T
    ridge = np.linalg.solve(weighted @ letters + np.eye(len(names)), weighted @ own)
    return _unit(trust * own + (1 - trust) * (letters @ ridge))


def _grouped(endings: Sequence[Ending], meanings: np.ndarray, most: int) -> list[int]:
    """Each ending's group. They come commonest first, so a group starts with its commonest."""
    sums = np.zeros((most, meanings.shape[1]))
    centres = sums.copy()
    stems: list[set[str]] = []
    groups = []
    for ending, meaning in zip(endings, meanings):
        likeness = centres[: len(stems)] @ meaning
        may_start = not stems or (len(stems) < most and ending.uses >= _FEWEST_USES)
        nearest = [g for g in np.argsort(-likeness) if not may_start or likeness[g] > _ALIKE]
        most_shared = _SHARED_STEMS * len(ending.stems)
        free = (g for g in nearest if len(ending.stems & stems[g]) <= most_shared)
        group = int(next(free, len(stems) if may_start else nearest[0]))
        if group == len(stems):
            stems.append(set())
        stems[group] |= ending.stems
        sums[group] += meaning * len(ending.stems)
        centres[group] = _unit(sums[group])
        groups.append(group)
    return groups


def _leanings(meanings: np.ndarray, weights: np.ndarray, features: int) -> np.ndarray:
    """How far each meaning leans to 1 on each feature.

    The features are the meanings' principal axes, turned until the meanings lie nearest to the
    corners of a cube (iterative quantisation, Gong and Lazebnik 2011).
    """
    centred = meanings - np.average(meanings, 0, weights)
    axes = np.linalg.eigh((centred.T * weights) @ centred)[1][:, ::-1][:, :features]
    leanings = np.pad(centred @ axes, ((0, 0), (0, features - axes.shape[1])))
    for _ in range(_ROTATIONS):
        left, _, right = np.linalg.svd((leanings.T * weights) @ np.sign(leanings))
        leanings = leanings @ left @ right
    # Each feature's rarer side is its 1, so that a plain ending is near to no ending.
    return leanings * np.where(weights @ np.sign(leanings) > 0, -1, 1)


def _free_pattern(leaning: np.ndarray, taken: set[tuple[int, ...]]) -> tuple[int, ...]:
    """The best pattern not yet taken. It flips only the features that lean least."""
    doubtful = np.argsort(abs(leaning))[: _MOST_PATTERNS.bit_length() - 1]
    flips = np.arange(2 ** len(doubtful))[:, None] >> np.arange(len(doubtful)) & 1
    patterns = np.tile(leaning > 0, (len(flips), 1)).astype(int)
    patterns[:, doubtful] ^= flips
    ranked = (tuple(patterns[row].tolist()) for row in np.argsort(-patterns @ leaning))
    return next(pattern for pattern in ranked if pattern not in taken)


def no_ending(features: int) -> tuple[int, ...]:
    """The pattern of a word that has no ending. That of zeros is kept for a word's stem."""
    return (0,) * (features - 1) + (1,)


def patterns_of(
    endings: Sequence[Ending], company: np.ndarray, features: int
) -> list[tuple[int, ...]]:
    """For endings, commonest first, and counts of the source words that each has come with."""
    taken = {(0,) * features, no_ending(features)}
    room = min(2**features, _MOST_PATTERNS) - len(taken)
    if not (endings and room):
        return [no_ending(features)] * len(endings)
    meanings = _meanings(endings, company)
    groups = _grouped(endings, meanings, room)
    weights = np.array([len(ending.stems) for ending in endings], float)
    leanings = np.zeros((max(groups) + 1, features))
    np.add.at(leanings, groups, _leanings(meanings, weights, features) * weights[:, None])
    patterns = []
    for leaning in leanings:
        patterns.append(_free_pattern(leaning, taken))
        taken.add(patterns[-1])
    return [patterns[group] for group in groups]
