"""The twin of `model/recurrent`, with no gradient."""

from __future__ import annotations

import numpy as np

from onmt_lmm.search.compiled.arithmetic import f32, inner, kernel, sigmoid, tanh
from onmt_lmm.search.compiled.products import Matrix, product


@inner
def step(
    table: np.ndarray,
    symbols: np.ndarray,
    constant: np.ndarray,
    words: np.ndarray,
    recurrent: Matrix,
    before: np.ndarray,
    parents: np.ndarray,
) -> np.ndarray:
    """The next states (M, H), each after its parent's row of `before`.

    Its gates are its symbol's row of `table` plus its word's row of `constant`.
    """
    size, places, distinct = before.shape[1], np.full(len(before), -1), 0
    compact = np.empty((min(len(before), len(parents)), size), f32)
    for parent in parents:  # Those with one parent share its product.
        if places[parent] < 0:
            for i in range(size):
                compact[distinct, i] = before[parent, i]
            places[parent], distinct = distinct, distinct + 1
    owns = product(compact[:distinct], recurrent)
    after, switches = np.empty((len(parents), size), f32), np.empty(2 * size, f32)
    for row in range(len(parents)):
        given, fed, own = table[symbols[row]], constant[words[row]], owns[places[parents[row]]]
        for i in range(2 * size):
            switches[i] = sigmoid(given[i] + fed[i] + own[i])
        given, fed, own, update = (
            given[2 * size :],
            fed[2 * size :],
            own[2 * size :],
            switches[size:],
        )
        hidden, out = before[parents[row]], after[row]
        for i in range(size):
            out[i] = tanh(given[i] + fed[i] + switches[i] * own[i])
        for i in range(size):
            out[i] += update[i] * (hidden[i] - out[i])
    return after


@kernel
def last_states(
    table: np.ndarray, recurrent: Matrix, symbols: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Reads each word from its start in `symbols` to its end, which may lie before that."""
    size, zeros = table.shape[1] // 3, np.zeros(len(starts), np.int64)
    hidden, last = np.zeros((1, size), f32), np.empty((len(starts), size), f32)
    words, parents, constant = np.arange(len(starts)), zeros.copy(), np.zeros((1, 3 * size), f32)
    length = 0
    while len(words):
        read = np.empty_like(words)
        for row, word in enumerate(words):
            read[row] = symbols[starts[word] + length * np.sign(ends[word] - starts[word])]
        hidden, going = step(table, read, constant, zeros, recurrent, hidden, parents), 0
        for row in range(len(words)):
            if length < abs(ends[words[row]] - starts[words[row]]):
                words[going], parents[going], going = words[row], row, going + 1
            else:
                for i in range(size):
                    last[words[row], i] = hidden[row, i]
        words, parents, length = words[:going], parents[:going], length + 1
    return last
