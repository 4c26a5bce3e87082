"""The twin of the output head in `model/characters`, and of `search/credit.py`.

Each `follow_` function moves M partial words on by a symbol, from their `parents` among those of
the step before. Each `add_` function changes their logits in place.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onmt_lmm.model.characters.copying import MATCHES, WHOLE
from onmt_lmm.model.characters.lexicon import OFF_TRIE, ROOT
from onmt_lmm.search.compiled.arithmetic import TWO, exp, f32, inner, largest, log
from onmt_lmm.search.compiled.products import Matrix, product
from onmt_lmm.text.inventory import PAD


class Trie(NamedTuple):
    """A `Lexicon`, with a row for each node. A model without one has no `initial`."""

    initial: np.ndarray
    symbol: np.ndarray
    first_child: np.ndarray
    child_count: np.ndarray
    rows: np.ndarray
    priors: np.ndarray
    query: Matrix


class Copying(NamedTuple):
    """`Pointed` and the pointer's bonuses. Without them there are no `symbols`."""

    symbols: np.ndarray
    weights: np.ndarray
    bag: np.ndarray
    before: np.ndarray
    starts: np.ndarray
    bonus: Matrix


class Memory(NamedTuple):
    """`Recalled` and the memory's gates. Without them there are no `beginnings`."""

    beginnings: np.ndarray  # (N, D + 1, R)
    likeness: np.ndarray
    push: Matrix


@inner
def folded(lower: np.ndarray, symbol: int) -> int:
    return lower[symbol] if symbol < len(lower) else symbol


@inner
def child(trie: Trie, node: int, symbol: int) -> int:
    if node == ROOT:
        return trie.initial[symbol] if symbol < len(trie.initial) else OFF_TRIE
    for each in range(trie.first_child[node], trie.first_child[node] + trie.child_count[node]):
        if trie.symbol[each] == symbol >= PAD:
            return each
    return OFF_TRIE


@inner
def add_lexicon(
    logits: np.ndarray,
    credits: np.ndarray,
    outputs: np.ndarray,
    trie: Trie,
    costs: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """It also sets the credits of the symbols that stay on the trie."""
    queries, (initial, symbols, first_child, child_count, rows, priors, _) = (
        product(outputs, trie.query),
        trie,
    )
    for row, node in enumerate(nodes):
        for n in range(len(initial) if node == ROOT else child_count[node]):
            each = initial[n] if node == ROOT else first_child[node] + n
            if each != OFF_TRIE:
                symbol, gain = n if node == ROOT else symbols[each], priors[each]
                for i in range(rows.shape[1]):
                    gain += rows[each, i] * queries[row, i]
                logits[row, symbol] += gain
                credits[row, symbol] = costs[each]


@inner
def follow_copying(
    copying: Copying,
    matches: np.ndarray,
    parents: np.ndarray,
    prefixes: np.ndarray,
    symbols: np.ndarray,
    lower: np.ndarray,
) -> np.ndarray:
    longer = np.empty((len(parents), matches.shape[1]), np.uint8)
    for row in range(len(parents)):
        old, new, before = matches[parents[row]], longer[row], copying.before[prefixes[row]]
        symbol = np.int32(folded(lower, symbols[row]))
        new[0] = before[0] == symbol
        new, before = new[1:], before[1:]
        for i in range(len(new)):
            grows = (old[i] != WHOLE - 1) & (old[i] != MATCHES - 1)
            new[i] = (old[i] + grows) * (before[i] == symbol)
    return longer


@inner
def add_copying(
    logits: np.ndarray,
    known: int,
    outputs: np.ndarray,
    copying: Copying,
    prefixes: np.ndarray,
    matches: np.ndarray,
) -> None:
    bonuses = product(outputs, copying.bonus)
    for row, prefix in enumerate(prefixes):
        mass, bonus, bag = logits[row], bonuses[row, :MATCHES], copying.bag[prefix]
        shift = max(largest(mass[:known]), largest(bonus))
        for i in range(MATCHES):
            bonus[i] = exp(bonus[i] - shift)
        unmatched = bonus[0]
        for i in range(len(mass)):
            mass[i] = bag[i] * unmatched + exp(mass[i] - shift) * f32(i < known)
        for i in range(matches.shape[1]):
            match = matches[row, i]
            if match:
                mass[copying.symbols[prefix, i]] += copying.weights[prefix, i] * bonus[match]
        for i in range(len(mass)):
            mass[i] = log(mass[i] + f32(1e-30))


@inner
def follow_memory(
    memory: Memory,
    nexts: np.ndarray,
    parents: np.ndarray,
    prefixes: np.ndarray,
    symbols: np.ndarray,
    lower: np.ndarray,
    length: int,
) -> np.ndarray:
    _, depth, remembered = memory.beginnings.shape
    found = np.empty((len(parents), remembered), np.int64)
    for row in range(len(parents)):
        following = memory.beginnings[prefixes[row], min(length, depth - 1)]
        written = folded(lower, symbols[row]) if length == 1 else symbols[row]
        for i in range(remembered):
            same = length == 0 or nexts[parents[row], i] == written
            found[row, i] = following[i] if same else PAD
    return found


@inner
def add_memory(
    logits: np.ndarray,
    outputs: np.ndarray,
    memory: Memory,
    prefixes: np.ndarray,
    nexts: np.ndarray,
    lower: np.ndarray,
    length: int,
) -> None:
    gates, remembered = product(outputs, memory.push), nexts.shape[1]
    for row, prefix in enumerate(prefixes):
        pushes = np.zeros(logits.shape[1], f32) if length == 0 else logits[row]
        for i in range(remembered):
            if nexts[row, i] != PAD:
                for k in range(3):
                    gate = gates[row, 3 + k * remembered + i] / f32(4) + gates[row, k] / TWO
                    weight = TWO * memory.likeness[prefix, k - 1, i] if k else f32(1)
                    pushes[nexts[row, i]] += gate * weight
        for symbol in range(logits.shape[1] * (length == 0)):  # in both cases
            logits[row, symbol] += pushes[folded(lower, symbol)]
