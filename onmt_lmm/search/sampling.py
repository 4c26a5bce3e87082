"""Sampling, as a mask: it leaves a beam of one a single choice."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor


class Sampling(NamedTuple):
    """Each applies to the choice of a word's pattern, and then of each of its symbols."""

    top_k: int = 0  # or no limit
    top_p: float = 0.0  # or no limit
    temperature: float = 1.0

    def draw(self, scores: Tensor) -> Tensor:
        """A place (..., 1) in each row of log-probabilities, which need not sum to one."""
        if not self.temperature:
            return scores.argmax(-1, keepdim=True)
        chances, places = (scores / self.temperature).softmax(-1).sort(-1, descending=True)
        if self.top_p > 0:
            chances = chances * (chances.cumsum(-1) - chances < self.top_p)
        chances = chances[..., : self.top_k] if self.top_k > 0 else chances
        # The winner of this race has the right distribution, and `multinomial` waits for a GPU.
        speeds = chances / torch.empty_like(chances).exponential_().clamp(min=1e-30)
        return places.gather(-1, speeds.argmax(-1, keepdim=True))

    def only_drawn(self, scores: Tensor) -> Tensor:
        drawn = self.draw(scores)
        return torch.full_like(scores, -torch.inf).scatter_(-1, drawn, scores.gather(-1, drawn))
