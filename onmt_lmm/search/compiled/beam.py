"""The twin of `CharacterBeam`, from the first moves' vectors to their spellings."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onmt_lmm.model.hashing import MULTIPLIER
from onmt_lmm.search.character_beam import CHARACTER
from onmt_lmm.search.compiled.arithmetic import IMPOSSIBLE, log_sum_exp, tanh
from onmt_lmm.search.compiled.attention import Source, attended
from onmt_lmm.search.compiled.head import Copying, Memory, find
from onmt_lmm.search.compiled.kernels import f32, inner, kernel
from onmt_lmm.search.compiled.products import product
from onmt_lmm.search.compiled.speller import Speller, gru_step, logits, outputs
from onmt_lmm.search.loops import LONGEST_PHRASE, LONGEST_RUN
from onmt_lmm.text.inventory import END_OF_SENTENCE, END_OF_WORD, PAD, START


class Rules(NamedTuple):
    """The last four are those of `character_beam.Rules`, and are empty where that has none."""

    width: int
    longest: int
    margin: f32
    grammar: np.ndarray
    in_a_row: np.ndarray
    seeds: np.ndarray
    allowed: np.ndarray
    barred: np.ndarray


class Begun(NamedTuple):
    """The first moves of M words, in the order of their sentences."""

    vectors: np.ndarray  # (M, H)
    scores: np.ndarray
    owners: np.ndarray  # each one's sentence
    prefixes: np.ndarray  # its prefix's place in that
    rows: np.ndarray  # and among the living ones
    first: np.ndarray  # its row of the grammar


class Found(NamedTuple):
    """Each of S sentences' K best words, best first."""

    scores: np.ndarray  # (S, K), which start at −∞
    words: np.ndarray  # (S, K, longest) with the last symbol first
    facts: np.ndarray  # (S, K, 2) the prefix and the length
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


@inner
def _keep(found: Found, owner: int, score: f32, prefix: int, text: np.ndarray, end: int) -> None:
    scores, words, facts = found.scores[owner], found.words[owner], found.facts[owner]
    place = len(scores) - 1
    while place and scores[place - 1] < score:
        scores[place], facts[place, 0] = scores[place - 1], facts[place - 1, 0]
        facts[place, 1] = facts[place - 1, 1]
        for i in range(facts[place, 1]):
            words[place, i] = words[place - 1, i]
        place -= 1
    scores[place], facts[place, 0], facts[place, 1] = score, prefix, len(text) + 1
    words[place, 0] = end
    for i in range(len(text)):
        words[place, 1 + i] = text[i]


@inner
def _rule_out(totals: np.ndarray, text: np.ndarray, rules: Rules, owner: int, prefix: int) -> None:
    """For one partial word, whose text has its latest symbol first."""
    for period in range(1, LONGEST_PHRASE + 1 if len(text) >= LONGEST_RUN else 0):
        needed, same = max(period * rules.in_a_row[owner] - 1, LONGEST_RUN - period), 0
        while same + period < len(text) and text[same] == text[same + period]:
            same += 1
        if same >= needed:
            totals[text[period - 1]] = IMPOSSIBLE
    if rules.seeds[owner] or rules.barred.size:
        own = 0
        for i in range(len(text)):
            own = (own + text[len(text) - 1 - i] - PAD) * MULTIPLIER
        for i in range(rules.barred.shape[2]):
            if rules.barred[owner, prefix, i] == (own + END_OF_WORD - PAD) * MULTIPLIER:
                totals[END_OF_WORD] = IMPOSSIBLE
        for symbol in range(len(totals) if rules.seeds[owner] else 0):
            if find((own + symbol - PAD) * MULTIPLIER + rules.seeds[owner], rules.allowed) % 2 == 0:
                totals[symbol] = IMPOSSIBLE


@kernel
def spell(
    speller: Speller,
    source: Source,
    copying: Copying,
    memory: Memory,
    rules: Rules,
    begun: Begun,
    found: Found,
) -> None:
    """Fills in `found` for the sentences of these words. Each partial word is a row."""
    vectors, scores, owners, size = begun.vectors, begun.scores, begun.owners, len(begun.scores)
    fed, hidden = np.zeros((size, speller.gates.shape[1]), f32), np.empty_like(vectors)
    if len(speller.feed.bias):
        fed = product(vectors, speller.feed)
    words, symbols, table = (
        np.empty(size, np.int64),
        np.full(size, START),
        np.zeros((size, 5), np.int64),
    )
    for row in range(size):
        words[row], table[row, 0] = row, begun.rows[row]
        for i in range(vectors.shape[1]):
            hidden[row, i] = tanh(vectors[row, i]) if len(speller.norm) else vectors[row, i]
    parents, text = words, np.empty((size, 0), np.int64)
    bars = np.zeros(len(found.scores), f32)  # for a word to beat
    bars[:] = IMPOSSIBLE
    for length in range(rules.longest):
        hidden = gru_step(speller, symbols, fed, words, hidden, parents)
        given = outputs(speller, hidden, vectors, words)
        if len(speller.attention.norms):
            given = attended(given, speller.attention, source, owners)
        totals = logits(speller, given, copying, memory, table, rules.grammar.shape[1])
        end = END_OF_WORD if length else END_OF_SENTENCE
        for row, owner in enumerate(owners):
            total, prefix = totals[row], begun.prefixes[words[row]]
            allowed = rules.grammar[min(symbols[row], CHARACTER) if length else begun.first[row]]
            offset = scores[row] - log_sum_exp(total)
            for i in range(len(total)):
                total[i] += offset + allowed[i]
            _rule_out(total, text[row], rules, owner, prefix)
            if total[end] > bars[owner]:
                _keep(found, owner, total[end], prefix, text[row], end)
                bars[owner] = max(found.scores[owner, -1], found.scores[owner, 0] - rules.margin)
            total[end] = IMPOSSIBLE
        parents, symbols, scores = _best(totals, owners, bars, rules.width, rules.margin)
        size, before = len(parents), (words, owners, table, text)
        if not size:
            return
        words, owners = np.empty(size, np.int64), np.empty(size, np.int64)
        table, text = np.empty((size, 5), np.int64), np.empty((size, length + 1), np.int64)
        for row, parent in enumerate(parents):
            words[row], owners[row], text[row, 0] = (
                before[0][parent],
                before[1][parent],
                symbols[row],
            )
            for i in range(5):
                table[row, i] = (before[2][parent, i] >> speller.shifts[i]) * speller.factors[i]
                table[row, i] += speller.rows[min(length, 1), symbols[row], i]
            for i in range(length):
                text[row, 1 + i] = before[3][parent, i]
    for row, owner in enumerate(owners):
        found.stopped[owner] = max(found.stopped[owner], scores[row])
