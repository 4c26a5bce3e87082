"""What a step of the word level does between its products, for N prefixes.

`rows` (N,) are their sentences and `lengths` (N,) those sentences' lengths. The padding after them
is not read, and is 0 in each result.
"""

from __future__ import annotations

import numpy as np

from onmt_lmm.model.characters.copying import COMPARED
from onmt_lmm.model.coverage import SHIFTS
from onmt_lmm.search.compiled.arithmetic import ONE, TWO, ZERO, exp, f32, kernel, largest, log
from onmt_lmm.search.compiled.head import folded
from onmt_lmm.text.inventory import JOIN_LEFT, JOIN_RIGHT, PAD, START


@kernel
def dots(
    queries: np.ndarray, keys: np.ndarray, rows: np.ndarray, lengths: np.ndarray, scale: float
) -> np.ndarray:
    """(N, heads, L), from queries (N, heads, D) and keys (B, heads or 1, L, D)."""
    count, heads, size = queries.shape
    scores = np.zeros((count, heads, keys.shape[2]), f32)
    for n in range(count):
        for head in range(heads):
            row, own = rows[n], min(head, keys.shape[1] - 1)
            for place in range(lengths[n]):
                total = ZERO
                for i in range(size):
                    total += queries[n, head, i] * keys[row, own, place, i]
                scores[n, head, place] = total * scale
    return scores


@kernel
def softmax(scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Of scores (N, heads, L)."""
    weights = np.zeros(scores.shape, f32)
    for n in range(len(scores)):
        for head in range(scores.shape[1]):
            top, total = largest(scores[n, head, : lengths[n]]), ZERO
            for place in range(lengths[n]):
                weight = exp(max(scores[n, head, place] - top, f32(-50)))  # Denormals are slow.
                weights[n, head, place] = weight
                total += weight
            for place in range(lengths[n]):
                weights[n, head, place] /= total
    return weights


@kernel
def mixed(
    weights: np.ndarray, values: np.ndarray, rows: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """(N, heads, D), from weights (N, heads, L) and values (B, heads, L, D)."""
    count, heads, _ = weights.shape
    found = np.zeros((count, heads, values.shape[3]), f32)
    for n in range(count):
        for head in range(heads):
            for place in range(lengths[n]):
                row, weight = rows[n], weights[n, head, place]
                for i in range(values.shape[3]):
                    found[n, head, i] += weight * values[row, head, place, i]
    return found


@kernel
def progress(total: np.ndarray, last: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The input (N, 4) of `Coverage.progress`."""
    done = np.zeros((len(total), 4), f32)
    for n in range(len(total)):
        for place in range(lengths[n]):
            done[n, 0] += total[n, place]
            done[n, 1] += min(total[n, place], ONE)
            done[n, 2] += min(total[n, place] * f32(4), ONE)
            done[n, 3] += last[n, place] * f32(place)
        for i in range(4):
            done[n, i] = min(TWO * done[n, i] / f32(lengths[n]), f32(4)) - ONE
    return done


@kernel
def coverage_features(total: np.ndarray, last: np.ndarray, copied: np.ndarray) -> np.ndarray:
    """(N, 1, F, L), with the rows of `copied` (N, 2 or 0, L) last."""
    count, size = total.shape
    own = 4 + len(SHIFTS)
    features = np.zeros((count, 1, own + copied.shape[1], size), f32)
    for n in range(count):
        table, centre = features[n, 0], ZERO
        passed = ZERO
        for place in range(size):
            centre += last[n, place] * f32(place)
            passed += last[n, place]
            table[2, place] = passed
        for place in range(size):
            table[0, place] = min(total[n, place], ONE)
            table[1, place] = log(ONE + total[n, place])
            table[3, place] = log(ONE + abs(f32(place) - centre) / f32(4))
        for i in range(len(SHIFTS)):
            for place in range(max(0, SHIFTS[i]), size + min(0, SHIFTS[i])):
                table[4 + i, place] = TWO * last[n, place - SHIFTS[i]]
        for i in range(copied.shape[1]):
            for place in range(size):
                table[own + i, place] = copied[n, i, place]
    return features


@kernel
def codes(beginnings: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """The twin of `copying._codes`, as a column (N, 1)."""
    found = np.zeros((len(beginnings), 1), np.int64)
    for n in range(len(beginnings)):
        for i in range(COMPARED):
            letter = beginnings[n, i + (beginnings[n, 0] == JOIN_LEFT)]
            found[n, 0] += (START if letter <= JOIN_RIGHT else folded(lower, letter)) << 15 * i
    return found


@kernel
def on_symbols(
    on_words: np.ndarray, symbols: np.ndarray, owners: np.ndarray, rows: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `weights` and the `bag` of `Pointed`, from the weights (N, W) of the source's words."""
    weights, bag = np.zeros((len(rows), symbols.shape[1]), f32), np.zeros((len(rows), width), f32)
    for n, row in enumerate(rows):
        for i in range(symbols.shape[1]):
            if symbols[row, i] != PAD:
                weights[n, i] = on_words[n, owners[row, i]]
                bag[n, symbols[row, i]] += weights[n, i]
    return weights, bag


@kernel
def normalised(vectors: np.ndarray) -> np.ndarray:
    found = np.empty(vectors.shape, f32)
    for n in range(len(vectors)):
        total = f32(1e-24)
        for i in range(vectors.shape[1]):
            total += vectors[n, i] * vectors[n, i]
        for i in range(vectors.shape[1]):
            found[n, i] = vectors[n, i] / np.sqrt(total)
    return found
