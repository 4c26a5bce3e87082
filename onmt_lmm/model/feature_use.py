"""How the latents are being used, so that a collapse shows in the training log."""

from __future__ import annotations

from collections import deque

import torch
from torch import Tensor

from onmt_lmm.model.latents import Drawn
from onmt_lmm.model.loss import continuous_features

_BATCHES = 100  # a report covers at most this many of the latest batches


class FeatureUse:
    """Gathers on the device, which is waited for only in `report`."""

    def __init__(self) -> None:
        self._outcomes: deque[Tensor] = deque(maxlen=_BATCHES)
        self._sums: deque[Tensor] = deque(maxlen=_BATCHES)
        self._continuous = False

    @torch.no_grad()
    def add(self, drawn: Drawn) -> None:
        kuma = drawn.kuma
        self._continuous = kuma is not None
        likeliest = drawn.features if kuma is None else torch.stack(kuma.outcomes, -1).argmax(-1)
        self._outcomes.append(likeliest.to(torch.int8))
        self._sums.append(torch.stack([continuous_features(drawn), drawn.scale.mean(-1)]).sum(-1))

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
