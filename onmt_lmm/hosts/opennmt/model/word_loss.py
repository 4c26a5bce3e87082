"""Our objective in the place of the host's `LossCompute`."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from onmt.utils import Statistics
from torch import Tensor, nn

from onmt_lmm.data.batches import Batch
from onmt_lmm.model.feature_use import FeatureUse
from onmt_lmm.model.latents import LatentOptions
from onmt_lmm.model.loss import loss
from onmt_lmm.model.shape import Objective
from onmt_lmm.model.word_decoder import Encoded


class WordLoss:
    """Its statistics are of the symbols' likelihood alone, with no penalty or smoothing.

    They are summed on the device, and the trainer reads them when it reports.
    """

    def __init__(self, model: nn.Module, objective: Objective) -> None:
        self.model, self.objective, self.feature_use = model, objective, FeatureUse()
        self.step = 0  # The trainer keeps this up to date.

    @classmethod
    def from_opts(
        cls, opt: Namespace, model: nn.Module, vocab: Any, train: bool = True
    ) -> WordLoss:
        config = opt.onmt_lmm.training
        objective = Objective(
            rho=config.lmm_rho,
            rho_start=config.lmm_rho_start or 0,
            rho_ramp=config.lmm_rho_ramp or 0,
            lemma_kl=config.lmm_lemma_kl or 0,
            label_smoothing=opt.label_smoothing,
        )
        return cls(model, objective)

    def __call__(self, batch: Batch, encoded: Encoded, *_: Any, **__: Any) -> tuple[Tensor, Any]:
        targets, network = batch["targets"], self.model.decoder.network
        options = LatentOptions(self.model.training)
        encoded = encoded._replace(text=batch.get("text"))
        decoded = network.teacher_force(self.model.generator, encoded, targets, options)
        step = batch.get("step", self.step)  # A CUDA graph needs it in a tensor.
        total, nll, correct, real = loss(decoded, targets, network, self.objective, step)
        if decoded.words.sample is not None:
            self.feature_use.add(decoded.words.sample, real)
        return total, Statistics(nll.double(), 1, len(encoded.lengths), targets.size, correct)

    def report(self) -> dict[str, float]:
        """The features' statistics since the last report."""
        use = self.feature_use.report()
        return {"rho": self.objective.rho_at(self.step), **use} if "penalty" in use else use
