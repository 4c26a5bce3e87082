"""Credits a prefix with a share of what its words cost out of context.

Prefixes compete after equal numbers of words, which favours common words that put off the rest of
the sentence. The credit is no part of any score.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from onmt_lmm.data.layout import to_device
from onmt_lmm.model.characters.lexicon import OFF_TRIE, ROOT, Lexicon
from onmt_lmm.model.state import State
from onmt_lmm.search.interface import SpellingModel, SymbolStep
from onmt_lmm.text.inventory import SPECIALS, Spelling

_CHARACTER, _EXTRA_SYMBOL = 1.0, 8.0  # the nats that they cost where the lexicon has no count
_REMEMBERED = 1 << 14  # words


class Credit:
    def __init__(self, lexicon: Lexicon, share: float) -> None:
        self.lexicon, self.share, self._known = lexicon, share, len(lexicon.initial)
        self.on_trie = share * lexicon.costs  # (nodes,) of each one's last symbol
        self._costs = self.on_trie.tolist()
        self._children = dict(zip(lexicon.edges.tolist(), lexicon.edge_ends.tolist()))
        self._children.update(enumerate(lexicon.initial.tolist(), ROOT * self._known))
        self.of_word = lru_cache(_REMEMBERED)(self._of_word)
        self.off_trie = lru_cache(self._off_trie)

    def _of_symbol(self, symbol: int) -> float:
        cost = _CHARACTER if symbol < self._known else _EXTRA_SYMBOL
        return self.share * cost * (symbol >= len(SPECIALS))

    def _off_trie(self, width: int) -> Tensor:
        """(V,) of each symbol, where it leads to no node."""
        credits = torch.tensor([*map(self._of_symbol, range(width))])
        return to_device(self.on_trie.device, credits)[0]

    def _of_word(self, word: Spelling) -> float:
        node, total = ROOT, 0.0
        for symbol in word:
            edge = node * self._known + symbol if symbol < self._known else -1
            node = self._children.get(edge, OFF_TRIE)
            total += self._of_symbol(symbol) if node == OFF_TRIE else self._costs[node]
        return total

    def of_next_symbols(self, nodes: Tensor | None, width: int) -> Tensor:
        """(M, V) after the nodes (M,), or (1, V) at the start of a word."""
        lexicon = self.lexicon
        credits = self.off_trie(width).repeat(1 if nodes is None else len(nodes), 1)
        if nodes is None:
            children, places = lexicon.initial, torch.arange(self._known, device=credits.device)
        else:
            words, children = lexicon.children_of(nodes)
            places = words * width + lexicon.symbol[children]
        flat = credits.view(-1)
        flat[places] = self.on_trie[children].where(children != OFF_TRIE, flat[places])
        return credits


class _PartialWords(NamedTuple):
    state: State  # the model's
    nodes: Tensor | None = None
    started: bool = False


class Credited:
    """A `SpellingModel` with the credit added to its log-probabilities."""

    def __init__(self, model: SpellingModel, credit: Credit) -> None:
        self._model, self._credit, self.device = model, credit, model.device

    def begin(self, state: State, prefixes: Tensor, patterns: Tensor) -> _PartialWords:
        return _PartialWords(self._model.begin(state, prefixes, patterns))

    def spell(self, state: _PartialWords, symbols: Tensor) -> SymbolStep:
        log_probs, after = self._model.spell(state.state, symbols)
        nodes = self._credit.lexicon.follow(state.nodes, symbols) if state.started else None
        credits = self._credit.of_next_symbols(nodes, log_probs.size(1))
        return SymbolStep(log_probs + credits, _PartialWords(after, nodes, True))
