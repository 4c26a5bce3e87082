"""Giving each ending a pattern of binary features, from the source words that come with it.

Turkish -dim, -dum and -tım all come with "I" and a past tense, and no stem takes two of them. So
they are forms of one ending, and share a pattern. Endings of like meaning get like patterns.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence, Set
from itertools import chain
from typing import NamedTuple

import numpy as np
import scipy  # It loads `optimize` on first use, which translation never makes.
from scipy.sparse import csr_matrix

from onmt_lmm.text.incidence import numbered, presence

_MOST_BITS = 10  # the features that tell classes apart. Any more only describe them
_FEWEST_USES = 10  # a rarer ending joins the nearest pattern, and the speller tells them apart
_ALIKE = 0.7  # the cosine above which two endings may be one
_SHARED_STEMS = 0.1  # the share of its stems above which an ending contrasts with a pattern
_LETTER_GROUPS, _LONGEST_GROUP = 1000, 3
_OWN_EVIDENCE = 1000  # the weight at which an ending's source words count as much as its letters
_ROTATIONS, _REFITS = 30, 15
_ENDINGS_AT_ONCE = 64
_SHORTEST = 1e-9  # the length of a vector that has no direction
_NO_SPREAD = 1e-6  # a weighted sum of squares below this is rounding


class Ending(NamedTuple):
    text: str
    stems: frozenset[str]
    uses: int


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(_SHORTEST)


def _presence(groups: Sequence[Set[str]]) -> csr_matrix:
    """(endings, groups) which of the commonest groups of letters each ending has."""
    listed = [*map(sorted, groups)]
    common = Counter(chain(*listed)).most_common(_LETTER_GROUPS)
    return presence(listed, numbered(name for name, _ in common))


def _edges(text: str) -> set[str]:
    """The first and last letters of an affix's frame and of its ending."""
    return {
        f"{place}{edge}"
        for place, part in enumerate(reversed(text.split(" ")))
        for edge in (f"^{part[:1]}", f"^{part[:2]}", f"{part[-1:]}$", f"{part[-2:]}$")
    }


def _letter_groups(text: str) -> set[str]:
    sizes = range(1, _LONGEST_GROUP + 1)
    return {text[start : start + size] for size in sizes for start in range(len(text) + 1 - size)}


def _meanings(endings: Sequence[Ending], company: np.ndarray) -> np.ndarray:
    """How each ending's source words differ from the usual ones, as a unit vector.

    A rare ending has too few to tell, so it leans on what its letters mean in the others.
    """
    evidence = company.sum(1, keepdims=True).clip(1e-9)
    usual = company.sum(0).clip(1e-9) / evidence.sum()
    own = (company / evidence - usual) / usual**0.25
    letters = _presence([_letter_groups(f"^{ending.text}$") for ending in endings])
    trust = evidence / (evidence + _OWN_EVIDENCE)
    weighted = letters.multiply(trust).T.tocsr()
    products = (weighted @ letters).toarray()
    ridge = np.linalg.solve(products + np.eye(len(products)), weighted @ own)
    return _unit(trust * own + (1 - trust) * (letters @ ridge))


def _grouped(endings: Sequence[Ending], meanings: np.ndarray, most: int) -> list[int]:
    """Each ending's group. They come commonest first, so a group starts with its commonest."""
    sums = np.zeros((most, meanings.shape[1]))
    centres = sums.copy()
    stems: list[set[str]] = []
    groups = []
    for start in range(0, len(endings), _ENDINGS_AT_ONCE):
        some = meanings[start : start + _ENDINGS_AT_ONCE]
        likenesses = some @ centres.T  # An ending moves one centre, and so changes one column.
        for row, ending in enumerate(endings[start : start + _ENDINGS_AT_ONCE]):
            may_start = not stems or (len(stems) < most and ending.uses >= _FEWEST_USES)
            group = _group_of(ending, likenesses[row, : len(stems)], stems, may_start)
            if group == len(stems):
                stems.append(set())
            stems[group] |= ending.stems
            total = sums[group]
            total += some[row] * len(ending.stems)
            centres[group] = total / max(math.sqrt(total @ total), _SHORTEST)
            likenesses[row + 1 :, group] = some[row + 1 :] @ centres[group]
            groups.append(group)
    return groups


def _group_of(
    ending: Ending, likeness: np.ndarray, stems: Sequence[Set[str]], may_start: bool
) -> int:
    """The nearest group that it does not contrast with, or else a new one, or else the nearest."""
    untried = likeness.copy()  # The first few are mostly enough, so they are not sorted.
    for _ in stems:
        group = int(untried.argmax())
        if may_start and likeness[group] <= _ALIKE:
            break
        if len(ending.stems & stems[group]) <= _SHARED_STEMS * len(ending.stems):
            return group
        untried[group] = -math.inf
    return len(stems) if may_start else int(likeness.argmax())


def _leanings(meanings: np.ndarray, weights: np.ndarray, features: int) -> np.ndarray:
    """How far each meaning leans to 1 on each feature.

    The features are the meanings' principal axes, turned until the meanings lie nearest to the
    corners of a cube (iterative quantisation, Gong and Lazebnik 2011). A few meanings span fewer
    axes than there are features. Those axes are then repeated, since any others are only rounding.
    """
    centred = meanings - np.average(meanings, 0, weights)
    spreads, axes = np.linalg.eigh((centred.T * weights) @ centred)
    if not (spanned := min(features, np.count_nonzero(spreads > _NO_SPREAD))):
        return np.zeros((len(meanings), features))
    principal = centred @ axes[:, ::-1][:, :spanned]
    leanings = principal[:, np.arange(features) % spanned]
    for _ in range(_ROTATIONS):
        pull = (principal.T * weights) @ np.sign(leanings)
        left, _, right = np.linalg.svd(pull, full_matrices=False)
        leanings = principal @ left @ right
    # Each feature's rarer side is its 1, so that a plain ending is near to no ending.
    return leanings * np.where(weights @ np.sign(leanings) > 0, -1, 1)


def _patterns(traits: np.ndarray, weights: np.ndarray, features: int) -> np.ndarray:
    """A different pattern for each class, from which a linear map best recovers its traits.

    The map and the patterns are fitted in turn. The first two patterns are kept free.
    """
    bits, size = _leanings(traits, weights, features) > 0, min(features, _MOST_BITS)
    corners = np.arange(2, 2**size)[:, None] >> np.arange(size)[::-1] & 1
    root = np.sqrt(weights)[:, None]
    for _ in range(_REFITS):
        inputs = np.pad(bits, ((0, 0), (0, 1)), constant_values=True)
        linear = np.linalg.lstsq(inputs * root, traits * root, rcond=None)[0]
        wanted, free = traits - inputs[:, size:] @ linear[size:], linear[:size]
        errors = (corners @ (free @ free.T) * corners).sum(1) - 2 * (wanted @ free.T) @ corners.T
        costs = (errors * weights[:, None]).round(6)  # so that a tie is one on every machine
        chosen = corners[scipy.optimize.linear_sum_assignment(costs)[1]]
        if np.array_equal(chosen, bits[:, :size]):
            break
        bits[:, :size] = chosen
    return bits.astype(int)


def no_ending(features: int) -> tuple[int, ...]:
    """The pattern of a word that has no ending. That of zeros is kept for a word's stem."""
    return (0,) * (features - 1) + (1,)


def patterns_of(
    endings: Sequence[Ending], company: np.ndarray, features: int
) -> list[tuple[int, ...]]:
    """For endings, commonest first, and counts of the source words that each has come with."""
    room = 2 ** min(features, _MOST_BITS) - 2
    if not (endings and room):
        return [no_ending(features)] * len(endings)
    meanings = _meanings(endings, company)
    groups = _grouped(endings, meanings, room)
    weights = np.array([len(ending.stems) for ending in endings], float)
    members = csr_matrix((weights, (groups, range(len(groups)))))
    edges = _presence([_edges(ending.text) for ending in endings])
    traits = np.hstack([_unit(members @ meanings), _unit((members @ edges).toarray())])
    patterns = _patterns(traits, np.bincount(groups, weights), features)
    return [(*pattern,) for pattern in patterns[groups].tolist()]
