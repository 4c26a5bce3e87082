"""The twin of `SparseBeam` over a `SpellerStepper`: from words' vectors to their spellings."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onmt_lmm.model.characters.lexicon import ROOT
from onmt_lmm.search.compiled import gru, head
from onmt_lmm.search.compiled.arithmetic import (
    IMPOSSIBLE,
    f32,
    inner,
    kernel,
    layer_norm,
    log_sum_exp,
    squashed,
)
from onmt_lmm.search.compiled.products import Matrix, product
from onmt_lmm.text.inventory import END_OF_SENTENCE, END_OF_WORD, SPECIALS, START, UNKNOWN

_CHARACTER = len(SPECIALS)


class Speller(NamedTuple):
    table: np.ndarray  # (V, 3H) each symbol's gates
    feed: Matrix
    recurrent: Matrix
    norm: np.ndarray  # (2, H) the gain and the bias, or (0, H)
    generator: Matrix
    lower: np.ndarray  # (V,)


class Rules(NamedTuple):
    """Those of `CharacterBeam`, for W symbols with the extra ones."""

    width: int
    longest: int
    reward: f32
    margin: f32
    grace: f32
    transitions: np.ndarray  # (·, W)
    credits: np.ndarray  # (W,) of a symbol that leaves the trie
    costs: np.ndarray  # (nodes,) the credit of one that leads to each node


class Begun(NamedTuple):
    """The first moves of M words, in the order of their sentences."""

    vectors: np.ndarray  # (M, H)
    scores: np.ndarray
    prefixes: np.ndarray
    owners: np.ndarray
    may_end: np.ndarray  # whether each may be the end of the sentence
    must_end: np.ndarray


class Found(NamedTuple):
    """Each of S sentences' best words, best first."""

    scores: np.ndarray  # (S, keep), which start at −∞
    words: np.ndarray  # (S, keep, 2 + longest) the prefix, the length and the symbols
    stopped: np.ndarray  # (S,) the best score of those that ran into the limit


@inner
def _best(
    table: np.ndarray, owners: np.ndarray, bars: np.ndarray, width: int, margin: f32
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and values of each sentence's best entries above its bar."""
    room = min(table.size, (owners[-1] - owners[0] + 1) * width) + 1
    rows, columns, values = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, f32)
    start, end, bar = 0, 0, IMPOSSIBLE
    for row, owner in enumerate(owners):
        if row == 0 or owner != owners[row - 1]:
            start, bar = end, bars[owner]
        for column in range(table.shape[1]):
            value = table[row, column]
            if value > bar:
                place = end
                while place > start and values[place - 1] < value:
                    rows[place], columns[place] = rows[place - 1], columns[place - 1]
                    values[place] = values[place - 1]
                    place -= 1
                rows[place], columns[place], values[place] = row, column, value
                bar, end = max(bar, values[start] - margin), min(end + 1, start + width)
                while end > start + 1 and values[end - 1] <= values[start] - margin:
                    end -= 1
                if end == start + width:
                    bar = max(bar, values[end - 1])
    return rows[:end], columns[:end], values[:end]


@kernel
def first_moves(
    scores: np.ndarray, owners: np.ndarray, must_end: np.ndarray, width: int, margin: f32
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sentence's best prefixes and patterns, and their scores, from those (N, P) of all."""
    table = scores.copy()
    for row in range(len(table)):
        for pattern in range(1, table.shape[1] * must_end[row]):
            table[row, pattern] = IMPOSSIBLE
    return _best(table, owners, np.full(owners[-1] + 1, IMPOSSIBLE), width, margin)


@inner
def _outputs(
    speller: Speller, hidden: np.ndarray, vectors: np.ndarray, words: np.ndarray
) -> np.ndarray:
    if not len(speller.norm):
        return hidden
    outputs, residual = np.empty_like(hidden), f32(len(speller.feed.bias) > 0)
    for row, word in enumerate(words):
        for i in range(hidden.shape[1]):
            outputs[row, i] = hidden[row, i] + residual * vectors[word, i]
    return layer_norm(outputs, speller.norm)


@inner
def _keep(found: Found, owner: int, score: f32, prefix: int, spelt: np.ndarray, end: int) -> None:
    scores, words = found.scores[owner], found.words[owner]
    place = len(scores) - 1
    while place and scores[place - 1] < score:
        if scores[place - 1] > IMPOSSIBLE:
            scores[place] = scores[place - 1]
            for i in range(2 + words[place - 1, 1]):
                words[place, i] = words[place - 1, i]
        place -= 1
    scores[place], words[place, 0], words[place, 1] = score, prefix, len(spelt) + 1
    for i in range(len(spelt)):
        words[place, 2 + i] = spelt[i]
    words[place, 2 + len(spelt)] = end


@inner
def _rows(table: np.ndarray, rows: np.ndarray, spare: int) -> np.ndarray:
    """Some rows of a table, with columns to spare."""
    found = np.empty((len(rows), table.shape[1] + spare), table.dtype)
    for new, old in enumerate(rows):
        for i in range(table.shape[1]):
            found[new, i] = table[old, i]
    return found


@inner
def _items(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    found = np.empty_like(places)
    for new, old in enumerate(places):
        found[new] = values[old]
    return found


@kernel
def spell(
    speller: Speller,
    trie: head.Trie,
    copying: head.Copying,
    memory: head.Memory,
    rules: Rules,
    begun: Begun,
    found: Found,
) -> None:
    """Fills in `found` for the sentences of these words. Each partial word is a row."""
    lower, known, size = speller.lower, len(speller.lower), len(rules.credits)
    _, scores, prefixes, owners, may_end, must_end = begun
    fed = np.zeros((len(scores), speller.table.shape[1]), f32)
    if len(speller.feed.bias):
        fed = product(begun.vectors, speller.feed)
    hidden = squashed(begun.vectors) if len(speller.norm) else begun.vectors
    words, parents = np.arange(len(scores)), np.arange(len(scores))
    symbols, nodes = np.full(len(scores), START), np.full(len(scores), ROOT)
    spelt = nexts = np.empty((len(scores), 0), np.int64)
    matches = _rows(copying.starts, prefixes, np.int64(0))
    bars = np.full(len(found.scores), IMPOSSIBLE)  # for a finished word to beat
    hopes = bars.copy()  # and for a partial word
    for length in range(rules.longest):
        inputs = np.empty_like(symbols)
        for row, symbol in enumerate(symbols):
            inputs[row] = symbol if symbol < known else UNKNOWN
        hidden = gru.step(speller.table, inputs, fed, words, speller.recurrent, hidden, parents)
        outputs = _outputs(speller, hidden, begun.vectors, words)
        generated = product(outputs, speller.generator)
        totals, credits = np.zeros((len(words), size), f32), np.empty((len(words), size), f32)
        for row in range(len(words)):
            for i in range(known):
                totals[row, i] = generated[row, i]
            for i in range(size):
                credits[row, i] = rules.credits[i]
        if len(trie.initial):
            if length:
                nodes = _items(nodes, parents)
                for row, symbol in enumerate(symbols):
                    nodes[row] = head.child(trie, nodes[row], symbol)
            head.add_lexicon(totals, credits, outputs, trie, rules.costs, nodes)
        if matches.shape[1]:
            if length:
                matches = head.follow_copying(copying, matches, parents, prefixes, symbols, lower)
            head.add_copying(totals, known, outputs, copying, prefixes, matches)
        if len(memory.beginnings):
            nexts = head.follow_memory(memory, nexts, parents, prefixes, symbols, lower, length)
            head.add_memory(totals, outputs, memory, prefixes, nexts, lower, length)

        end = END_OF_WORD if length else END_OF_SENTENCE
        for row, owner in enumerate(owners):
            total, allowed = totals[row], rules.transitions[min(symbols[row], _CHARACTER)]
            offset = scores[row] + rules.reward - log_sum_exp(total)
            ending = total[end] + offset + credits[row, end]
            if (allowed[end] == 0 if length else may_end[row]) and ending > bars[owner]:
                _keep(found, owner, ending, prefixes[row], spelt[row], end)
                bars[owner] = max(found.scores[owner, -1], found.scores[owner, 0] - rules.margin)
                hopes[owner] = bars[owner] - rules.grace
            offset = IMPOSSIBLE if length == 0 and must_end[row] else offset
            for i in range(size):
                total[i] += offset + credits[row, i] + allowed[i]
            total[end] = IMPOSSIBLE

        parents, symbols, scores = _best(totals, owners, hopes, rules.width, rules.margin)
        if not len(parents):
            return
        words, prefixes = _items(words, parents), _items(prefixes, parents)
        owners, spelt = _items(owners, parents), _rows(spelt, parents, np.int64(1))
        for row, symbol in enumerate(symbols):
            spelt[row, length] = symbol
    for row, owner in enumerate(owners):
        found.stopped[owner] = max(found.stopped[owner], scores[row])
