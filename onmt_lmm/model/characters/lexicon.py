"""A row of the output layer for each common beginning of a word.

A subword model has a row for each common word. Without these, the speller would have to hold the
whole vocabulary in its GRU. Off the trie a letter gains nothing, so any word can be spelled.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from onmt_lmm.model.characters.symbols import SmallEmbedding, WithTables
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.text.beginnings import MOST_FOLLOWERS, WORD_END
from onmt_lmm.text.inventory import END_OF_WORD, UNKNOWN
from onmt_lmm.text.words import lower_initial

OFF_TRIE, ROOT = 0, 1
# Adam moves each weight at one rate. This lets a short row learn as fast as a full-width one.
_ROW_SCALE = 4.0
_PRIOR, _SUREST = 0.6, 6.0  # the weight of the training text's log-odds, and their limit


class Lexicon(WithTables):
    """A trie whose nodes are in breadth-first order, so that a node's children lie together."""

    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        counts, size = shape.beginnings, len(shape.symbol_texts)
        ids = {text: n for n, text in enumerate(shape.symbol_texts)} | {WORD_END: END_OF_WORD}
        texts = sorted(filter(None, counts), key=lambda text: (len(text), text))
        nodes = {text: node for node, text in enumerate(["", *texts], ROOT)}
        parent = torch.tensor([OFF_TRIE, OFF_TRIE, *(nodes[text[:-1]] for text in texts)])
        symbol = torch.tensor([UNKNOWN, UNKNOWN, *(ids.get(text[-1], UNKNOWN) for text in texts)])
        child_count = parent.bincount(minlength=len(parent))
        has_row = (child_count[parent] > 1) & (parent != OFF_TRIE)
        initials = (nodes.get(lower_initial(text), OFF_TRIE) for text in shape.symbol_texts)
        self.initial = torch.tensor([*initials])  # (V,) the root's child for each symbol
        # The rest have a row for each node.
        self.symbol = symbol  # its last
        self.row = has_row.cumsum(0) * has_row  # An only child is no choice, so those share row 0.
        self.counts = torch.tensor([[0.0] * 3] * 2 + _count_features(texts, counts))
        self.first_child = child_count.cumsum(0) - child_count
        self.child_count = child_count * (torch.arange(len(parent)) > ROOT)  # The root's are apart.
        self.edges, ends = (parent * size + symbol).sort()
        self.edge_ends = ends * (parent[ends] != OFF_TRIE) * (symbol[ends] != UNKNOWN)
        self.rows = SmallEmbedding(int(has_row.sum()) + 1, shape.lexicon)
        self.query = nn.Linear(shape.speller, shape.lexicon + 3)
        self.to_embedding = nn.Linear(shape.lexicon, shape.embedding, bias=False)

    def follow(self, nodes: Tensor | None, symbols: Tensor) -> Tensor:
        """The nodes (M,) after one more symbol each. None stands for the root."""
        symbols = symbols.masked_fill(symbols >= len(self.initial), UNKNOWN)
        if nodes is None:
            return self.initial[symbols]
        edges = nodes * len(self.initial) + symbols
        places = torch.searchsorted(self.edges, edges).clamp_(max=len(self.edges) - 1)
        return self.edge_ends[places] * (self.edges[places] == edges)

    def embed(self, beginnings: Tensor) -> Tensor:
        """Reads words back (N, E) through the rows that wrote their first symbols (N, D)."""
        nodes, path = None, []
        for symbols in beginnings.T:
            path.append(nodes := self.follow(nodes, symbols))
        rows = self.row[torch.stack(path, 1)]
        summed = nn.functional.embedding(rows, self.rows.weight, padding_idx=0)
        return self.to_embedding((summed * (rows > 0)[..., None]).sum(1) * _ROW_SCALE)

    def forward(
        self,
        logits: Tensor,
        outputs: Tensor,
        nodes: Tensor,
        starting: int,
        unlisted: Tensor | None = None,
    ) -> Tensor:
        """Adds to the logits (M, V) of partial words. The first `starting` have no symbol yet.

        After that, each one's `unlisted` symbol (M,) gains nothing, as if it left the trie.
        """
        queries = self.query(outputs).float()
        if starting:
            rows, priors = self.node_rows(self.initial)
            first = (queries[:starting] @ rows.T + priors) * (self.initial != OFF_TRIE)
            logits[:starting] += first
        if starting == len(nodes):
            return logits
        words, children = self.children_of(nodes)
        rows, priors = self.node_rows(children)
        gains = (rows * queries.index_select(0, words)).sum(1) + priors
        if unlisted is not None:
            gains = gains * (self.symbol[children] != unlisted[words])
        places = words * logits.size(1) + self.symbol[children]
        return logits.flatten().index_add(0, places, gains * (children != OFF_TRIE)).view_as(logits)

    def node_rows(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        counts = self.counts.index_select(0, nodes).float()
        learnt = self.rows.weight.index_select(0, self.row[nodes]).float()
        return torch.cat([learnt * _ROW_SCALE, counts / 4], 1), _PRIOR * counts[:, 0]

    @property
    def costs(self) -> Tensor:
        """(nodes,) the nats of each one's last symbol in the training text, given its others."""
        return -self.counts[:, 1].float()

    def children_of(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """For each child of the nodes (M,), its parent's place among them, and itself."""
        return self.ragged(nodes) if nodes.is_cpu else self.padded(nodes)

    def ragged(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        counts = self.child_count[nodes]
        words = torch.repeat_interleave(counts)
        offsets = self.first_child[nodes] - (counts.cumsum(0) - counts)
        return words, offsets[words] + torch.arange(len(words))

    def padded(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The plain twin of `ragged`. Its size is known, so it does not wait for a GPU."""
        places = torch.arange(MOST_FOLLOWERS, device=nodes.device)
        real = places < self.child_count[nodes, None]
        words = torch.arange(len(nodes), device=nodes.device)[:, None].expand_as(real)
        return words.flatten(), ((self.first_child[nodes, None] + places) * real).flatten()


def _count_features(texts: list[str], counts: Mapping[str, int]) -> list[list[float]]:
    """For each beginning: its log-odds against leaving the trie, its log-share, and a constant."""
    leaving = Counter(counts)
    for text in texts:
        leaving[text[:-1]] -= counts[text]
    features = []
    for text in texts:
        share = math.log(counts[text] / counts[text[:-1]])
        staying = min(_SUREST, math.log(counts[text[:-1]] / (leaving[text[:-1]] + 1)))
        features.append([share + staying, share, 2.0])
    return features
