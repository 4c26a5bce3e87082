"""How the latents are being used, so that a collapse shows in the training log."""

from __future__ import annotations

from collections import deque

import torch
from torch import Tensor

from onmt_lmm.model.latents import LatentSample

_BATCHES = 100  # a report covers at most this many of the latest batches


class FeatureUse:
    """Keeps its counts on the device, so that only `report` waits for it."""

    def __init__(self) -> None:
        self._outcomes: deque[Tensor] = deque(maxlen=_BATCHES)
        self._sums: deque[Tensor] = deque(maxlen=_BATCHES)
        self._continuous = False

    @torch.no_grad()
    def add(self, sample: LatentSample) -> None:
        kuma = sample.kuma
        self._continuous = kuma is not None
        likeliest = sample.features if kuma is None else torch.stack(kuma.outcomes, -1).argmax(-1)
        self._outcomes.append(likeliest.to(torch.int8))
        noise = sample.scale.mean(-1).sum()
        self._sums.append(torch.stack([kuma.outcomes.between.sum() if kuma else 0 * noise, noise]))

    def report(self) -> dict[str, float]:
        """The figures since the last report, of the features that prediction would choose."""
        if not self._outcomes:
            return {}
        outcomes = torch.cat(list(self._outcomes))  # (words, K)
        penalty, noise = (torch.stack(list(self._sums)).sum(0) / len(outcomes)).tolist()
        zero, one, between = ((outcomes == kind).float().mean().item() for kind in range(3))
        self._outcomes.clear()
        self._sums.clear()
        return {
            **({"penalty": penalty} if self._continuous else {}),
            "at_0": zero,
            "at_1": one,
            "between": between,
            "patterns": len(outcomes.unique(dim=0)),
            "lemma_noise": noise,
        }
