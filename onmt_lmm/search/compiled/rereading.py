"""The twin of the second attention, its coverage and the pointer, for a word of N prefixes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onmt_lmm.model.characters.copying import COMPARED
from onmt_lmm.model.coverage import SHIFTS
from onmt_lmm.search.compiled.arithmetic import ONE, TWO, ZERO, exp, f32, inner, kernel, log, summed
from onmt_lmm.search.compiled.attention import dots, mixed, softmax
from onmt_lmm.search.compiled.head import folded
from onmt_lmm.search.compiled.products import Matrix, exact_product, product
from onmt_lmm.text.inventory import JOIN_LEFT, JOIN_RIGHT, PAD, START


class Layers(NamedTuple):
    """Those of a part that the model lacks have no columns."""

    query: Matrix
    output: Matrix
    progress: Matrix
    gates: Matrix
    pointer: Matrix
    lower: np.ndarray


class Sources(NamedTuple):
    """The second attention's `Source` and a `CopySource`, of B sentences."""

    keys: np.ndarray  # (B, heads, L, D), with no heads where there is no such attention
    values: np.ndarray
    pointer_keys: np.ndarray  # (B, 1, L, K)
    members: np.ndarray  # (B, 1, L, W), with no words where there is no pointer
    codes: np.ndarray
    occurrences: np.ndarray
    symbols: np.ndarray
    owners: np.ndarray
    width: int


@inner
def _copied(
    lower: np.ndarray, sources: Sources, rows: np.ndarray, previous: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """The twin of `Pointer.copied`. It adds this word to the `counts` (N, W) of copies."""
    words = counts.shape[1]
    copied = np.zeros((len(rows), 2, words), f32)
    for n, row in enumerate(rows):
        code = 0
        for i in range(COMPARED):
            letter = previous[n, i + (previous[n, 0] == JOIN_LEFT)]
            code += (START if letter <= JOIN_RIGHT else folded(lower, letter)) << 15 * i
        for word in range(words):
            same = f32(sources.codes[row, word] == code)
            counts[n, word] += same
            copied[n, 0, word] = min(counts[n, word] / f32(sources.occurrences[row, word]), ONE)
            if word + 1 < words:
                copied[n, 1, word + 1] = same
    return copied


@inner
def _progress(total: np.ndarray, last: np.ndarray, lengths: np.ndarray) -> np.ndarray:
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


@inner
def _features(total: np.ndarray, last: np.ndarray, copied: np.ndarray) -> np.ndarray:
    """(N, F, L), with the rows of `copied` (N, 2 or 0, L) last."""
    count, size = total.shape
    own = 4 + len(SHIFTS)
    features = np.zeros((count, own + copied.shape[1], size), f32)
    for n in range(count):
        table, centre = features[n], ZERO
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
                table[own + i, place] = min(copied[n, i, place], ONE)
    return features


@inner
def _cover(
    layers: Layers,
    vectors: np.ndarray,
    scores: np.ndarray,
    lengths: np.ndarray,
    copied: np.ndarray,
    total: np.ndarray,
    last: np.ndarray,
) -> np.ndarray:
    """The twin of `Coverage`. It changes the scores, and `total` and `last` for the next word."""
    vectors = summed(vectors, product(_progress(total, last, lengths), layers.progress))
    features, gates = _features(total, last, copied), product(vectors, layers.gates)
    weights, heads, kinds = softmax(scores, lengths), scores.shape[1], features.shape[1]
    for n in range(len(scores)):
        for place in range(lengths[n]):
            paid = ZERO
            for head in range(heads):
                paid += weights[n, head, place] / f32(heads)
            total[n, place] += paid
            last[n, place] = paid
        for head in range(heads):
            for kind in range(kinds):
                for place in range(lengths[n]):
                    scores[n, head, place] += (
                        gates[n, head * kinds + kind] * features[n, kind, place]
                    )
    return vectors


@inner
def _point(
    queries: np.ndarray,
    sources: Sources,
    rows: np.ndarray,
    lengths: np.ndarray,
    copied: np.ndarray,
    head_scores: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The `weights` and the `bag` of `Pointer.point`. A query ends in its gates."""
    count, size, heads = len(rows), sources.pointer_keys.shape[3], head_scores.shape[1]
    own = queries.reshape(count, 1, queries.shape[1])
    scores = dots(own, sources.pointer_keys, rows, lengths, size**-0.5)
    for n in range(count):
        for head in range(heads):
            gate = (ONE + queries[n, size + 2 + head]) / f32(heads)
            for place in range(lengths[n]):
                scores[n, 0, place] += gate * head_scores[n, head, place]
    on_words = mixed(softmax(scores, lengths), sources.members, rows, lengths)
    symbols, owners = sources.symbols, sources.owners
    weights, bag = np.zeros((count, symbols.shape[1]), f32), np.zeros((count, sources.width), f32)
    for n, row in enumerate(rows):
        for word in range(on_words.shape[2]):
            gain = queries[n, size] * copied[n, 0, word] + queries[n, size + 1] * copied[n, 1, word]
            on_words[n, 0, word] *= exp(min(gain, f32(20)))
        for i in range(symbols.shape[1]):
            if symbols[row, i] != PAD:
                weights[n, i] = on_words[n, 0, owners[row, i]]
                bag[n, symbols[row, i]] += weights[n, i]
    return weights, bag


@kernel
def reread(
    layers: Layers,
    sources: Sources,
    rows: np.ndarray,
    lengths: np.ndarray,
    previous: np.ndarray,
    vectors: np.ndarray,
    contexts: np.ndarray,
    counts: np.ndarray,
    total: np.ndarray,
    last: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The new vectors and contexts, the pointer's weights and bag, and the next word's past."""
    count, (_, heads, places, size) = len(rows), sources.keys.shape
    counts, total, last = counts.copy(), total.copy(), last.copy()
    copied, points = (
        _copied(layers.lower, sources, rows, previous, counts),
        len(layers.pointer.bias),
    )
    scores, weights = np.zeros((count, 0, places), f32), np.zeros((count, 0), f32)
    if heads:
        queries = exact_product(vectors, layers.query).reshape(count, heads, size)
        scores = dots(queries, sources.keys, rows, lengths, size**-0.5)
        if len(layers.gates.bias):
            known = np.zeros((count, 0, places), f32)
            if points:
                known = dots(copied, sources.members, rows, lengths, 1.0)
            vectors = _cover(layers, vectors, scores, lengths, known, total, last)
        found = mixed(softmax(scores, lengths), sources.values, rows, lengths)
        added = product(found.reshape(count, heads * size), layers.output)
        vectors, contexts = summed(vectors, added), summed(contexts, added)
    bag = weights
    if points:
        pointing = product(vectors, layers.pointer)
        weights, bag = _point(pointing, sources, rows, lengths, copied, scores)
    return vectors, contexts, weights, bag, counts, total, last
