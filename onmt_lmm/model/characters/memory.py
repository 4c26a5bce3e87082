"""A memory of the last words, which pushes down or up the letters that would say one again.

The speller cannot learn "not that again" one word at a time. The push comes after copying, so it
also holds for a word that was copied.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from onmt_lmm.model.characters.symbols import Symbols
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.model.state import Past
from onmt_lmm.text.inventory import PAD, START

REMEMBERED = 16  # words
_KEY_SIZE = 32


class Recalled(NamedTuple):
    """The R words before each of N words, the latest first."""

    beginnings: Tensor  # (D + 1, N, R) with the first symbol in lower case, and then padding
    likeness: Tensor  # (N, 2, R) of their contexts to this word's, and of them to its vector


class WordMemory(nn.Module):
    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        self.context = nn.Linear(shape.hidden, _KEY_SIZE)
        self.key = nn.Linear(shape.embedding, _KEY_SIZE)
        self.query = nn.Linear(shape.hidden, _KEY_SIZE)
        self.push = nn.Linear(shape.speller, 3 * REMEMBERED + 3)

    def recall(
        self,
        previous: Tensor,
        beginnings: Tensor,
        vectors: Tensor,
        contexts: Tensor,
        symbols: Symbols,
        past: Past,
    ) -> Recalled:
        """From the words just written, as vectors (N, E) and as their first symbols (N, D)."""
        said = torch.cat([symbols.folded(beginnings[:, :1]), beginnings[:, 1:]], 1)
        said = past.window(said, REMEMBERED)
        said = pad(said.masked_fill(said[..., :1] <= START, PAD), (0, 1), value=PAD)
        places = past.window(normalize(self.context(contexts).float(), dim=1), REMEMBERED + 1)
        keys = past.window(normalize(self.key(previous).float(), dim=1), REMEMBERED)
        queries = normalize(self.query(vectors).float(), dim=1)
        likeness = (places[:, 1:] * places[:, :1]).sum(2), (keys * queries[:, None]).sum(2)
        return Recalled(said.permute(2, 0, 1).contiguous(), torch.stack(likeness, 1))

    def follow(
        self, nexts: Tensor | None, recalled: Recalled, words: Tensor, symbols: Tensor, depth: int
    ) -> Tensor:
        """Each remembered word's next symbol (M, R), or padding once the two have parted."""
        following = recalled.beginnings[min(depth, len(recalled.beginnings) - 1)][words]
        return following if nexts is None else following.masked_fill(nexts != symbols[:, None], PAD)

    def forward(self, outputs: Tensor, recalled: Recalled, words: Tensor, nexts: Tensor) -> Tensor:
        """The push (M, R) on each of those symbols."""
        gates = self.push(outputs).float()
        gates = gates[:, 3:].unflatten(1, (3, -1)) / 4 + gates[:, :3, None] / 2
        likeness = recalled.likeness.index_select(0, words)
        return (gates[:, 0] + 2 * (gates[:, 1:] * likeness).sum(1)) * (nexts != PAD)
