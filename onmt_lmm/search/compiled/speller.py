"""The twin of `SpellerStepper`: a step of the speller and of the output head."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onmt_lmm.search.compiled import head
from onmt_lmm.search.compiled.arithmetic import layer_norm, sigmoid, tanh
from onmt_lmm.search.compiled.attention import Attention
from onmt_lmm.search.compiled.kernels import f32, inner
from onmt_lmm.search.compiled.products import Matrix, product


class Speller(NamedTuple):
    gates: np.ndarray  # (V, 3H) each symbol's
    feed: Matrix
    recurrent: Matrix
    norm: np.ndarray  # (2, H) the gain and the bias, or (0, H)
    attention: Attention
    projector: Matrix  # the generator, and then each term's projection
    columns: np.ndarray  # (4,) between which lie those of the lexicon, the pointer and the memory
    trie: head.Trie
    inputs: np.ndarray  # These five are the tables of `Symbols`.
    lower: np.ndarray
    rows: np.ndarray  # (2, ·, 5) for a first symbol, and for a later one
    shifts: np.ndarray
    factors: np.ndarray


@inner
def gru_step(
    speller: Speller,
    symbols: np.ndarray,
    fed: np.ndarray,
    words: np.ndarray,
    before: np.ndarray,
    parents: np.ndarray,
) -> np.ndarray:
    """The next states (M, H), each after its parent's row of `before` and fed its word's row."""
    size, places, distinct = before.shape[1], np.full(len(before), -1), 0
    compact = np.empty((min(len(before), len(parents)), size), f32)
    for parent in parents:  # Those with one parent share its product.
        if places[parent] < 0:
            for i in range(size):
                compact[distinct, i] = before[parent, i]
            places[parent], distinct = distinct, distinct + 1
    owns = product(compact[:distinct], speller.recurrent)
    after, switches = np.empty((len(parents), size), f32), np.empty(2 * size, f32)
    for row, parent in enumerate(parents):
        given, constant = speller.gates[speller.inputs[symbols[row]]], fed[words[row]]
        own, hidden, out = owns[places[parent]], before[parent], after[row]
        for i in range(2 * size):
            switches[i] = sigmoid(given[i] + constant[i] + own[i])
        given, constant, own = given[2 * size :], constant[2 * size :], own[2 * size :]
        for i in range(size):
            out[i] = tanh(given[i] + constant[i] + switches[i] * own[i])
        update = switches[size:]
        for i in range(size):
            out[i] += update[i] * (hidden[i] - out[i])
    return after


@inner
def outputs(
    speller: Speller, hidden: np.ndarray, vectors: np.ndarray, words: np.ndarray
) -> np.ndarray:
    if not len(speller.norm):
        return hidden
    found, residual = np.empty_like(hidden), f32(len(speller.feed.bias) > 0)
    for row, word in enumerate(words):
        for i in range(hidden.shape[1]):
            found[row, i] = hidden[row, i] + residual * vectors[word, i]
    return layer_norm(found, speller.norm)


@inner
def logits(
    speller: Speller,
    given: np.ndarray,
    copying: head.Copying,
    memory: head.Memory,
    table: np.ndarray,
    width: int,
) -> np.ndarray:
    """(M, width) for the speller's outputs, and the `table` of `PartialWords`."""
    projected, known = product(given, speller.projector), len(speller.gates)
    found = np.zeros((len(given), width), f32)
    for row in range(len(given)):
        for i in range(known):
            found[row, i] = projected[row, i]
    if len(speller.trie.initial):
        head.add_lexicon(found, _columns(projected, speller.columns[0:]), speller.trie, table)
    if len(copying.sentences):
        head.add_copying(found, known, _columns(projected, speller.columns[1:]), copying, table)
    if len(memory.said):
        head.add_memory(
            found, _columns(projected, speller.columns[2:]), memory, table, speller.lower
        )
    return found


@inner
def _columns(table: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A copy, whose loops compile to vectors where those of a view would not."""
    found = np.empty((len(table), edges[1] - edges[0]), f32)
    for row in range(len(table)):
        own = table[row, edges[0] :]
        for i in range(found.shape[1]):
            found[row, i] = own[i]
    return found
