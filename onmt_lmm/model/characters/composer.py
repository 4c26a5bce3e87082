"""A word's vector from its characters (§2, after Ling et al. 2015)."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from onmt_lmm.data.layout import Trie, WordList
from onmt_lmm.model.recurrent import gru_cell
from onmt_lmm.model.recurrent.gru import GRU
from onmt_lmm.model.recurrent.probe import Probed, Random


class _Direction(nn.Module):
    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.input = nn.Linear(inputs, 3 * size)
        self.gru = GRU(size)

    def forward(self, table: Tensor, trie: Trie) -> Tensor:
        gates = embedding(trie.symbols, self.input(table))
        return self.gru(trie.sizes, gates, parents=trie.parents).index_select(0, trie.ends)


class Composer(Probed):
    """w = W_f h_f + W_b h_b + b, from the last states of a bi-GRU `hidden` wide in all."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        half = (hidden + 1) // 2
        self.rightward = _Direction(inputs, half)
        self.leftward = _Direction(inputs, half)
        self.output = nn.Linear(2 * half, inputs)

    def forward(self, table: Tensor, words: WordList) -> Tensor:
        """(words, E), given the embeddings of `words.units`."""
        read = self._side_by_side if table.is_cuda and self.may_go_fast() else self._in_turn
        return self.output(read(table, words))

    def _in_turn(self, table: Tensor, words: WordList) -> Tensor:
        ends = self.rightward(table, words.forward), self.leftward(table, words.backward)
        return torch.cat(ends, -1)

    def _side_by_side(self, table: Tensor, words: WordList) -> Tensor:
        """The same in half the launches: each depth has both tries' nodes, in equal numbers."""
        sides = self.rightward, self.leftward
        widths, symbols, parents, ends = _joined(words, len(table))
        gates = embedding(symbols, torch.cat([side.input(table) for side in sides]))
        weight = torch.stack([side.gru.recurrent.weight for side in sides]).to(gates).mT
        bias = torch.stack([side.gru.recurrent.bias for side in sides]).to(gates)[:, None]
        size, rows = weight.size(1), [2 * width for width in widths]
        hidden, states = gates.new_zeros(2, widths[0], size), list[Tensor]()
        for step, above in zip(gates.split(rows), parents.split(rows)):
            if states:
                above = above.view(2, -1, 1).expand(-1, -1, size)
                hidden = states[-1].view(2, -1, size).gather(1, above)
            own = torch.baddbmm(bias, hidden, weight)
            states.append(gru_cell.next_state(step, own.flatten(0, 1), hidden.flatten(0, 1)))
        return torch.cat(states).index_select(0, ends).view(-1, 2 * size)

    def probe(self, random: Random) -> Sequence[Tensor]:
        given = random(3, self.output.out_features), WordList.of([(0, 1, 2), (0, 2), (1,), (0, 1)])
        return self._side_by_side(*given), self._in_turn(*given)


def _joined(words: WordList, units: int) -> tuple[list[int], Tensor, Tensor, Tensor]:
    """The two tries depth by depth, with the narrower padded, and the backward one's symbols
    after all `units`. Returns the widths, the symbols, the parents and each word's two ends."""
    tries = words.forward, words.backward
    widths = [*map(max, tries[0].sizes, tries[1].sizes)]
    places = torch.arange(2 * sum(widths), device=words.units.device)
    halves = places.split([width for width in widths for _ in tries])
    nodes, ends = places.new_zeros(2, len(places)), []
    for side, trie in enumerate(tries):
        own = torch.cat([half[:size] for half, size in zip(halves[side::2], trie.sizes)])
        nodes.index_copy_(1, own, torch.stack([trie.symbols + side * units, trie.parents]))
        ends.append(own[trie.ends])
    return widths, nodes[0], nodes[1], torch.stack(ends, 1).flatten()
