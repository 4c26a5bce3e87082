"""The training objective (eq. 11 and 12), summed over a batch's real words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from onmt_lmm.model.latents import Drawn
from onmt_lmm.model.layout import Targets


@dataclass(frozen=True)
class Objective:
    rho: float = 0.0
    # ρ is 0 up to step `rho_start` and reaches its value `rho_ramp` steps later. Applied from the
    # first step, it freezes the features before they mean anything.
    rho_start: int = 0
    rho_ramp: int = 0
    # With no price on the lemma, its noise vanishes and nothing needs the features.
    lemma_kl: float = 0.0
    label_smoothing: float = 0.0

    def rho_at(self, step: int) -> float:
        return self.rho * min(1.0, max(0.0, (step - self.rho_start) / max(1, self.rho_ramp)))


class Loss(NamedTuple):
    total: Tensor  # what is minimised
    nll: Tensor  # what perplexity is computed from
    correct: Tensor  # how many symbols the model ranked first


def continuous_features(drawn: Drawn) -> Tensor:
    """Eq. 11: each word's expected number of features that are neither 0 nor 1."""
    kuma = drawn.kuma
    return torch.zeros_like(drawn.scale[:, 0]) if kuma is None else kuma.outcomes.between.sum(-1)


def lemma_kl(drawn: Drawn) -> Tensor:
    """Each word's KL divergence from its lemma's distribution to N(0, I)."""
    return ((drawn.location**2 + drawn.scale**2 - 1) / 2 - drawn.scale.log()).sum(-1)


def _spelling_log_probs(log_probs: Tensor, targets: Targets, drawn: Drawn | None) -> Tensor:
    """(spellings,) of each one's symbols and, if it is counted, of its pattern."""
    gold = log_probs.gather(1, targets.outputs[:, None]).squeeze(1)
    totals = gold.new_zeros(len(targets.hosts)).index_add(0, targets.symbols.owner, gold)
    if drawn is None or drawn.pattern_log_probs is None:
        return totals
    return totals + drawn.pattern_log_probs[targets.hosts, targets.patterns] * targets.counted


def loss(
    log_probs: Tensor, targets: Targets, drawn: Drawn | None, objective: Objective, step: int
) -> Loss:
    """For log-probabilities (symbols, V), packed as `targets.outputs`."""
    spellings = _spelling_log_probs(log_probs, targets, drawn)
    total = -spellings.sum()
    if objective.label_smoothing:
        gold = log_probs.gather(1, targets.outputs[:, None]).sum()
        total = total + objective.label_smoothing * (gold - log_probs.mean(1).sum())
    if drawn is not None:
        total = total + objective.rho_at(step) * continuous_features(drawn).sum()
        total = total + objective.lemma_kl * lemma_kl(drawn).sum()
    correct = (log_probs.argmax(1) == targets.outputs) & targets.counted[targets.symbols.owner]
    return Loss(total, -(spellings.detach() * targets.counted).sum(), correct.sum())


def sentence_log_probs(log_probs: Tensor, targets: Targets, drawn: Drawn | None) -> Tensor:
    """(B,) the log-probability of each target sentence."""
    words = _spelling_log_probs(log_probs, targets, drawn)[: len(targets.previous)]
    return words.new_zeros(len(targets.words.order)).index_add_(0, targets.words.owner, words)
