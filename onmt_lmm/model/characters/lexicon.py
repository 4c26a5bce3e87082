"""A row of the output layer for each common beginning of a word.

A subword model has a row for each common word. Without these, the speller would have to hold the
whole vocabulary in its GRU. Off the trie a letter gains nothing, so any word can be spelled.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from onmt_lmm.model import hashing
from onmt_lmm.model.characters.symbols import PartialWords, SmallEmbedding, Symbols
from onmt_lmm.model.characters.term import Term
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import State
from onmt_lmm.text.beginnings import MOST_FOLLOWERS, WORD_END
from onmt_lmm.text.inventory import END_OF_WORD, UNKNOWN
from onmt_lmm.text.words import lower_initial

OFF_TRIE, ROOT = 0, 1
# Adam moves each weight at one rate. This lets a short row learn as fast as a full-width one.
_ROW_SCALE = 4.0
_PRIOR, _SUREST = 0.6, 6.0  # the weight of the training text's log-odds, and their limit
_COUNTS = 3  # features of the training text, which the speller weighs


class Lexicon(Term):
    """A trie whose nodes are in breadth-first order, so that a node's children lie together."""

    def __init__(self, shape: DecoderShape, symbols: Symbols) -> None:
        super().__init__()
        ids = {text: n for n, text in enumerate(shape.symbol_texts)} | {WORD_END: END_OF_WORD}
        texts = sorted(sorted(filter(None, shape.beginnings)), key=len)
        nodes = {text: node for node, text in enumerate(["", *texts], ROOT)}
        parent = _table([OFF_TRIE, OFF_TRIE, *(nodes[text[:-1]] for text in texts)])
        child_count = parent.bincount(minlength=len(parent))
        has_row = (child_count[parent] > 1) & (parent != OFF_TRIE)
        initials = (nodes.get(lower_initial(text), OFF_TRIE) for text in shape.symbol_texts)
        self.initial = _table([*initials])  # (V,) the root's child for each symbol
        # These have a row for each node.
        self.symbol = _table([UNKNOWN, UNKNOWN, *(ids.get(text[-1], UNKNOWN) for text in texts)])
        self.row = has_row.cumsum(0) * has_row  # An only child is no choice, so those share row 0.
        self.features = pad(_features(texts, shape.beginnings), (0, 0, 2, 0))
        self.first_child = child_count.cumsum(0) - child_count
        self.child_count = child_count * (torch.arange(len(parent)) > ROOT)  # The root's are apart.
        self.edges, self.at_edge = self._index(parent, symbols, max(map(len, texts), default=0))
        self.rows = SmallEmbedding(int(has_row.sum()) + 1, shape.lexicon)
        self.query = nn.Linear(shape.speller, shape.lexicon + _COUNTS)
        self.to_embedding = nn.Linear(shape.lexicon, shape.embedding, bias=False)

    def _index(self, parent: Tensor, symbols: Symbols, depth: int) -> tuple[Tensor, Tensor]:
        """The table of the nodes' hashes, and the node at each place that a search of it gives."""
        last = self.symbol.index_put((self.initial,), symbols.lower[: len(self.initial)])
        last = last.masked_fill(last == UNKNOWN, -1)  # No word reaches these.
        hashes, real = torch.zeros_like(parent), parent != OFF_TRIE
        for _ in range(depth):
            hashes = hashing.extended(hashes[parent], last) * real
        hashes, order = hashes[ROOT + 1 :].sort()
        nodes = pad(pad(order[:, None] + ROOT + 1, (0, 1)).flatten(), (1, 0))
        return hashing.edges(hashes), nodes

    @property
    def projection(self) -> nn.Module:
        return self.query

    def nodes(self, hashes: Tensor) -> Tensor:
        return self.at_edge[hashing.find(hashes, self.edges)]

    def embed(self, beginnings: Tensor, symbols: Symbols) -> Tensor:
        """Reads words back (N, E) through the rows that wrote their first symbols (N, D)."""
        said = pad(symbols.with_lower_initial(beginnings), (0, 1))
        rows = self.row[self.nodes(hashing.before_each(said))]
        summed = nn.functional.embedding(rows, self.rows.weight, padding_idx=0)
        return self.to_embedding((summed * (rows > 0)[..., None]).sum(1) * _ROW_SCALE)

    def node_rows(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """Each node gains its row (N, ·) times the query, plus its prior (N,)."""
        counts, priors, scales = self.features[nodes].float().split([_COUNTS, 1, 1], 1)
        learnt = self.rows.weight.index_select(0, self.row[nodes])
        return torch.cat([learnt * scales, counts], 1), priors[:, 0]

    def forward(
        self, logits: Tensor, queries: Tensor, own: State, partial: PartialWords, symbols: Symbols
    ) -> Tensor:
        if starting := partial.starting:
            rows, priors = self.node_rows(self.initial)
            first = torch.addmm(priors, queries[:starting], rows.T)
            logits = logits + pad(first, (0, 0, 0, len(logits) - starting))
        if starting == len(logits):
            return logits
        add = self.add_ragged if logits.is_cpu else self.add_padded
        return add(logits, queries, self.nodes(partial.hashes), partial.unlisted)

    def add_ragged(
        self, logits: Tensor, queries: Tensor, nodes: Tensor, unlisted: Tensor | None
    ) -> Tensor:
        """Adds the gains of the nodes' children. An `unlisted` symbol (M,) gains nothing."""
        counts = self.child_count[nodes]
        words = torch.repeat_interleave(counts)
        offsets = self.first_child[nodes] - (counts.cumsum(0) - counts)
        children = offsets[words] + torch.arange(len(words))
        (rows, priors), columns = self.node_rows(children), self.symbol[children]
        gains = (rows * queries.index_select(0, words)).sum(1) + priors
        if unlisted is not None:
            gains = gains * (columns != unlisted[words])
        places = words * logits.size(1) + columns
        return logits.flatten().index_add(0, places, gains).view_as(logits)

    def add_padded(
        self, logits: Tensor, queries: Tensor, nodes: Tensor, unlisted: Tensor | None
    ) -> Tensor:
        """The same in tables whose size is known, so that it does not wait for a GPU."""
        children, rows = self.padded_children[:, nodes]
        counts, priors, scales = self.features[children].float().split([_COUNTS, 1, 1], 2)
        table = self.rows.weight
        own, weights = queries[..., None].split([table.size(1), _COUNTS], 1)
        if torch.is_grad_enabled():
            # For rows of a multiple of 16 bytes, torch's kernel spends a whole block on each.
            table, own = pad(table, (0, 1)), pad(own, (0, 0, 0, 1))
        learnt = table.index_select(0, rows.flatten()).unflatten(0, rows.shape).float()
        gains = torch.addcmul(torch.baddbmm(priors, counts, weights), learnt @ own, scales)[..., 0]
        columns = self.symbol[children]
        if unlisted is not None:
            gains = gains * (columns != unlisted[:, None])
        return logits.scatter_add(1, columns, gains.float())

    @cached_property
    def padded_children(self) -> Tensor:
        """(2, nodes, F) each node's children, and their rows. The padding is spread over all rows,
        or the atomic adds of its gradient would queue on one."""
        places = torch.arange(MOST_FOLLOWERS, device=self.row.device)
        real, children = places < self.child_count[:, None], self.first_child[:, None] + places
        rows = self.row[children * real].where(real, children % self.rows.num_embeddings)
        return torch.stack([children * real, rows]).int()


def _table(values: list[int]) -> Tensor:
    return torch.from_numpy(np.array(values, np.int64))


def _features(texts: list[str], counts: Mapping[str, int]) -> Tensor:
    """For each beginning: its log-odds against leaving the trie, its log-share and a constant,
    which the speller weighs. Then its prior, and the scale of its row."""
    leaving = Counter(counts)
    for text in texts:
        leaving[text[:-1]] -= counts[text]
    found = [(counts[text], counts[text[:-1]], leaving[text[:-1]] + 1) for text in texts]
    own, parents, left = np.log(np.array(found, float).reshape(-1, 3)).T
    share, ones = own - parents, np.ones_like(own)
    odds = share + np.minimum(_SUREST, parents - left)
    columns = odds / 4, share / 4, ones / 2, _PRIOR * odds, _ROW_SCALE * ones
    return torch.from_numpy(np.stack(columns, 1)).float()
