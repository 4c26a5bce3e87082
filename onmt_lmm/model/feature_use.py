"""How the latents are being used, so that a collapse shows in the training log."""

from __future__ import annotations

from collections import deque

import torch
from torch import Tensor

from onmt_lmm.model.hard_kuma import HardKuma
from onmt_lmm.model.latents import LatentSample

_BATCHES = 100  # a report covers at most this many of the latest batches


class FeatureUse:
    """Keeps its samples on the device, so that only `report` waits for it or computes much."""

    def __init__(self) -> None:
        # Each has a row for a word: whether it is real, its lemma's noise, and its features or
        # their shapes.
        self.batches: deque[Tensor] = deque(maxlen=_BATCHES)
        self._continuous = False

    @torch.no_grad()
    def add(self, sample: LatentSample, real: Tensor) -> None:
        self._continuous = sample.shapes is not None
        features = sample.features if sample.shapes is None else sample.shapes.flatten(1)
        self.batches.append(torch.column_stack([real, sample.scale.mean(-1), features]))

    def report(self) -> dict[str, float]:
        """The figures since the last report, of the features that prediction would choose."""
        if not self.batches:
            return {}
        rows = torch.cat([*self.batches])
        self.batches.clear()
        rows = rows[rows[:, 0] > 0]
        outcomes, found = rows[:, 2:], {}
        if self._continuous:
            a, b = outcomes.chunk(2, 1)
            chances = HardKuma(a, b, validate_args=False).outcomes
            outcomes = torch.stack(chances, -1).argmax(-1)
            found["penalty"] = chances.between.sum(1).mean().item()
        outcomes = outcomes.to(torch.int8)
        for kind, name in enumerate(("at_0", "at_1", "between")):
            found[name] = (outcomes == kind).float().mean().item()
        patterns, noise = len(outcomes.unique(dim=0)), rows[:, 1].mean().item()
        return {**found, "patterns": patterns, "lemma_noise": noise}
