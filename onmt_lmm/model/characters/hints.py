"""What the pointer does with the dictionary's hints, which are further words that it may copy.

A hint lies at its source word's positions, so it has that word's attention.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from onmt_lmm.data.layout import SourceText
from onmt_lmm.model.characters.symbols import SmallEmbedding, WithTables
from onmt_lmm.model.shape import DecoderShape
from onmt_lmm.text.copyable import WordClass
from onmt_lmm.text.dictionary import GRADES


class _Trust(nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)


class HintReader(WithTables):
    """A grade is read as the steps that it has reached, so an unseen one acts as the one below."""

    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        steps = torch.tensor(GRADES).float()
        self.traits = torch.block_diag(torch.eye(len(WordClass)), steps)  # of `SourceText.classes`
        self.dropout = shape.hint_dropout
        self.grades = SmallEmbedding(steps.size(1), shape.hidden)
        self.trust = _Trust(shape.hidden, 2 * self.traits.size(1))

    def marks(self, text: SourceText, members: Tensor) -> Tensor:
        """(B, L, H) what each position is told of its hints."""
        steps = self.traits[text.classes, len(WordClass) :]
        return members.to(steps) @ steps @ self.grades.weight

    def weighed(self, weights: Tensor, vectors: Tensor, classes: Tensor) -> Tensor:
        """(N, 2, W) each word's weight (N, W) for copying it, and for taking its class of affix."""
        trust = self.trust(vectors).unflatten(1, (2, -1)) @ self.traits.T
        trust = trust.float().clamp(max=10).exp()
        if self.training and self.dropout:
            # With hints at every word, the speller and the prior would get next to no gradient,
            # and never learn to choose among the forms of one stem.
            withheld = torch.rand_like(weights[:, :1]) < self.dropout
            weights = weights.masked_fill(withheld & (classes >= len(WordClass)), 0)
        return weights[:, None] * trust.gather(2, classes[:, None].expand(-1, 2, -1))


def pooled(values: Tensor, offsets: Tensor, shift: int = 0) -> Tensor:
    """Gives a source word and its hints the sum of their values (N, W), or of an earlier word's."""
    places = torch.arange(values.size(1), device=values.device) - offsets
    summed = values.new_zeros(len(values), values.size(1) + shift)
    return summed.scatter_add_(1, places + shift, values).gather(1, places)
