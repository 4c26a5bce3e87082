"""The twin of the terms in `model/characters`. Each changes the logits of M partial words in place.

Their `table` is that of `PartialWords`, and `projected` has the term's own columns first.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onmt_lmm.model.characters.copying import MATCHES, WHOLE
from onmt_lmm.model.characters.symbols import SYMBOL_BITS, TAIL
from onmt_lmm.search.compiled.arithmetic import TWO, ZERO, largest
from onmt_lmm.search.compiled.kernels import f32, inner

_WORD, _LENGTH, _HASH, _FOLDED, _TAIL = range(5)


class Trie(NamedTuple):
    """A `Lexicon`, with a row for each node. A model without one has no `initial`."""

    initial: np.ndarray
    symbol: np.ndarray
    first_child: np.ndarray
    child_count: np.ndarray
    edges: np.ndarray
    at_edge: np.ndarray
    rows: np.ndarray
    priors: np.ndarray


class Copying(NamedTuple):
    """`Pointed`. A model that does not copy has no `sentences`."""

    sentences: np.ndarray
    weights: np.ndarray
    symbols: np.ndarray
    before: np.ndarray


class Memory(NamedTuple):
    """`Recalled`. A model with no memory has nothing `said`."""

    said: np.ndarray
    weights: np.ndarray


@inner
def find(value: int, table: np.ndarray) -> int:
    """As `hashing.find`."""
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if table[middle] <= value else (low, middle)
    return low


@inner
def add_lexicon(logits: np.ndarray, queries: np.ndarray, trie: Trie, table: np.ndarray) -> None:
    initial, symbols, first_child, child_count, edges, at_edge, rows, priors = trie
    for row in range(len(table)):
        starting, node = table[row, _LENGTH] == 0, at_edge[find(table[row, _HASH], edges)]
        for n in range(len(initial) if starting else child_count[node]):
            child = initial[n] if starting else first_child[node] + n
            gain = priors[child]
            for i in range(rows.shape[1]):
                gain += rows[child, i] * queries[row, i]
            logits[row, n if starting else symbols[child]] += gain


@inner
def add_copying(
    logits: np.ndarray, known: int, bonuses: np.ndarray, copying: Copying, table: np.ndarray
) -> None:
    sentences, weights, symbols, before = copying
    bag, last_word = np.empty(logits.shape[1], f32), -1
    for row in range(len(table)):
        word, mass, bonus = table[row, _WORD], logits[row], bonuses[row]
        own, sentence, starting = weights[word], sentences[word], table[row, _LENGTH] == 0
        if word != last_word:
            bag[:], last_word = 0, word
            for i in range(len(own)):
                bag[symbols[sentence, i]] += own[i]
        shift = max(largest(mass, known), largest(bonus, np.int64(MATCHES)))
        for i in range(MATCHES):
            bonus[i] = np.exp(bonus[i] - shift)
        for i in range(len(mass)):
            mass[i] = bag[i] * bonus[0] + (np.exp(mass[i] - shift) if i < known else ZERO)
        tails, tail, folded = before[sentence, 2], table[row, _TAIL], table[row, _FOLDED]
        for i in range(len(own)):
            unlike = tails[i] ^ tail
            if starting or unlike >> SYMBOL_BITS * (TAIL - 1) == 0:
                match = WHOLE * (
                    before[sentence, 0, i] == folded or before[sentence, 1, i] == folded
                )
                for back in range(TAIL):
                    match += unlike >> SYMBOL_BITS * back == 0
                mass[symbols[sentence, i]] += own[i] * bonus[match] * f32(match > 0)
        for i in range(len(mass)):
            mass[i] = np.log(mass[i] + f32(1e-30))


@inner
def add_memory(
    logits: np.ndarray, gates: np.ndarray, memory: Memory, table: np.ndarray, lower: np.ndarray
) -> None:
    (said, weights), first = memory, np.zeros(logits.shape[1], f32)
    _, depth, _, remembered = said.shape
    for row in range(len(table)):
        word, length = table[row, _WORD], min(table[row, _LENGTH], depth - 1)
        pushes = logits[row] if length else first
        for i in range(remembered):
            if said[word, length, 1, i] == table[row, _HASH]:
                for k in range(3):
                    gate = gates[row, 3 + k * remembered + i] + TWO * gates[row, k]
                    pushes[said[word, length, 0, i]] += gate * weights[word, k, i]
        if not length:  # A first letter is pushed in both cases.
            for symbol in range(len(first)):
                logits[row, symbol] += first[lower[symbol]]
            first[:] = 0
