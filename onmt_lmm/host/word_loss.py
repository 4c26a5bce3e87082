"""Our objective in the place of the host's `LossCompute`."""

from __future__ import annotations

from typing import Any, Callable

from onmt.utils import Statistics
from torch import Tensor

from onmt_lmm.host.batches import Batch
from onmt_lmm.host.models import WordNMTModel
from onmt_lmm.model.feature_use import FeatureUse
from onmt_lmm.model.loss import loss
from onmt_lmm.model.shape import Objective
from onmt_lmm.model.word_decoder import Encoded


class WordLoss:
    """Its statistics are of the symbols' likelihood alone, with no penalty or smoothing."""

    def __init__(self, model: WordNMTModel, objective: Objective, step: Callable[[], int]) -> None:
        self._model, self._objective, self._step = model, objective, step
        self._use = FeatureUse()

    def __call__(self, batch: Batch, encoded: Encoded, *_: Any, **__: Any) -> tuple[Tensor, Any]:
        targets = batch["targets"]
        decoded = self._model.teacher_force(encoded, targets)
        latents = self._model.decoder.network.latents
        total, nll, correct = loss(decoded, targets, latents, self._objective, self._step())
        if decoded.words.sample is not None:
            self._use.add(decoded.words.sample)
        return total, Statistics(nll.item(), 1, len(encoded.lengths), targets.size, int(correct))

    def report(self, step: int) -> dict[str, float]:
        """The features' statistics since the last report."""
        use = self._use.report()
        return {"rho": self._objective.rho_at(step), **use} if "penalty" in use else use
