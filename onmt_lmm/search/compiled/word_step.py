"""The twins of the word GRU, the memory and the mixture's latents, for a word of N prefixes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onmt_lmm.search.compiled import gru
from onmt_lmm.search.compiled.arithmetic import (
    ZERO,
    f32,
    inner,
    kernel,
    layer_norm,
    log_sum_exp,
    side_by_side,
    squashed,
    summed,
)
from onmt_lmm.search.compiled.attention import dots, mixed, softmax
from onmt_lmm.search.compiled.head import folded
from onmt_lmm.search.compiled.products import Matrix, exact_product, product
from onmt_lmm.text.inventory import PAD, START


class WordGRU(NamedTuple):
    feed: Matrix
    recurrent: Matrix
    query_norm: np.ndarray
    merge: Matrix
    merge_norm: np.ndarray


@kernel
def attend(
    layers: WordGRU,
    keys: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    lengths: np.ndarray,
    inputs: np.ndarray,
    hidden: np.ndarray,
    fed: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The twin of `AttentionalGRU.step`: the next states, and the fields of `Attended`."""
    (count, size), each = hidden.shape, np.arange(len(rows))
    hidden = gru.step(inputs, each, product(fed, layers.feed), each, layers.recurrent, hidden, each)
    queries = layer_norm(hidden.copy(), layers.query_norm)
    weights = softmax(dots(queries.reshape(count, 1, size), keys, rows, lengths, 1.0), lengths)
    contexts = mixed(weights, values, rows, lengths).reshape(count, size)
    merged = summed(queries, product(side_by_side(queries, contexts), layers.merge))
    vectors = layer_norm(merged, layers.merge_norm)
    return hidden, vectors, contexts, weights.reshape(count, keys.shape[2])


class Memory(NamedTuple):
    context: Matrix
    key: Matrix
    query: Matrix
    lower: np.ndarray


@inner
def _directions(x: np.ndarray, matrix: Matrix) -> np.ndarray:
    found = exact_product(x, matrix)
    for n in range(len(found)):
        total = f32(1e-24)
        for i in range(found.shape[1]):
            total += found[n, i] * found[n, i]
        for i in range(found.shape[1]):
            found[n, i] /= np.sqrt(total)
    return found


@inner
def _pushed(newest: np.ndarray, window: np.ndarray) -> np.ndarray:
    """A window (N, R, K) with these vectors first, and without its last."""
    found, size = np.empty_like(window), newest.shape[1]
    for n in range(len(window)):
        new, old = found[n].ravel(), window[n].ravel()
        later = new[size:]
        for i in range(size):
            new[i] = newest[n, i]
        for i in range(len(later)):
            later[i] = old[i]
    return found


@kernel
def recall(
    layers: Memory,
    previous: np.ndarray,
    beginnings: np.ndarray,
    vectors: np.ndarray,
    contexts: np.ndarray,
    said: np.ndarray,
    places: np.ndarray,
    keys: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """The twin of `WordMemory.recall`: the likeness, and the next word's past.

    That is the words (N, D + 1, R), and the directions (N, R, K) of their contexts and keys.
    """
    context, queries = _directions(contexts, layers.context), _directions(vectors, layers.query)
    keys, remembered = _pushed(_directions(previous, layers.key), keys), said.shape[2]
    likeness, after = np.empty((len(said), 2, remembered), f32), np.empty_like(said)
    for n in range(len(said)):
        for word in range(remembered):
            near = alike = ZERO
            for i in range(keys.shape[2]):
                near += places[n, word, i] * context[n, i]
                alike += keys[n, word, i] * queries[n, i]
            likeness[n, 0, word], likeness[n, 1, word] = near, alike
        for depth in range(said.shape[1]):
            spelt = depth < beginnings.shape[1] and beginnings[n, 0] > START
            after[n, depth, 0] = beginnings[n, depth] if spelt else PAD
            for word in range(remembered - 1):
                after[n, depth, word + 1] = said[n, depth, word]
        after[n, 0, 0] = folded(layers.lower, after[n, 0, 0])
    return likeness, after, _pushed(context, places), keys


class Mixture(NamedTuple):
    location: Matrix
    lemma: Matrix  # from that layer's output and the state
    prior: Matrix
    patterns: Matrix  # from that one's output


@kernel
def draw(layers: Mixture, vectors: np.ndarray) -> tuple[np.ndarray, ...]:
    """The twin of `MixtureLatents.draw`: the lemmas, and the patterns' log-probabilities."""
    hidden = squashed(exact_product(vectors, layers.location))
    lemmas = exact_product(side_by_side(hidden, vectors), layers.lemma)
    hidden = squashed(exact_product(side_by_side(lemmas, vectors), layers.prior))
    scores = exact_product(hidden, layers.patterns)
    for n in range(len(scores)):
        total = log_sum_exp(scores[n])
        for i in range(scores.shape[1]):
            scores[n, i] -= total
    return lemmas, scores


class Merge(NamedTuple):
    """`Merge` is linear up to its norm, so a prefix's part and a pattern's are found apart."""

    prefixes: Matrix  # from the lemma and the context
    patterns: np.ndarray  # (P, H)
    norm: np.ndarray


@kernel
def word_vectors(
    merge: Merge, lemmas: np.ndarray, contexts: np.ndarray, rows: np.ndarray, patterns: np.ndarray
) -> np.ndarray:
    own = product(side_by_side(lemmas, contexts), merge.prefixes)
    vectors = np.empty((len(rows), merge.patterns.shape[1]), f32)
    for n in range(len(rows)):
        prefix, pattern = own[rows[n]], merge.patterns[patterns[n]]
        for i in range(len(pattern)):
            vectors[n, i] = prefix[i] + pattern[i]
    return layer_norm(vectors, merge.norm)
