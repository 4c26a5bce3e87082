"""The training objective (eq. 12), summed over a batch's real words."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from onmt_lmm.data.layout import Targets
from onmt_lmm.model.shape import Objective
from onmt_lmm.model.word_decoder import Decoded, WordDecoder


class Loss(NamedTuple):
    total: Tensor  # what is minimised
    nll: Tensor  # what perplexity is computed from
    correct: Tensor  # how many symbols the model ranked first


def _spelling_log_probs(decoded: Decoded, targets: Targets) -> Tensor:
    """The log-probability of each spelling's symbols and, if it is counted, of its pattern."""
    gold = decoded.log_probs.gather(1, targets.outputs[:, None]).squeeze(1)
    totals = gold.new_zeros(len(targets.positions)).index_add(0, targets.symbols.owner, gold)
    sample = decoded.words.sample
    if sample is None or sample.pattern_log_probs is None:
        return totals
    return totals + sample.pattern_log_probs[targets.positions, targets.patterns] * targets.counted


def loss(
    decoded: Decoded, targets: Targets, decoder: WordDecoder, objective: Objective, step: int
) -> Loss:
    latents, symbols = decoder.latents, decoder.shape.symbols
    log_probs, spellings = decoded.log_probs, _spelling_log_probs(decoded, targets)
    total = -spellings.sum()
    if objective.label_smoothing:
        # A word gives up that share once, as a token would, and not once for each of its symbols.
        gold, owner = log_probs.gather(1, targets.outputs[:, None])[:, 0], targets.symbols.owner
        lengths = torch.zeros_like(spellings).index_add(0, owner, torch.ones_like(gold))
        excess = (gold - log_probs[:, :symbols].mean(1)) / lengths[owner]
        total = total + objective.label_smoothing * excess.sum()
    if latents and decoded.words.sample:
        total = sum(latents.loss_terms(decoded.words.sample, objective, step).values(), total)
    correct = (log_probs.argmax(1) == targets.outputs) & targets.counted[targets.symbols.owner]
    return Loss(total, -(spellings.detach() * targets.counted).sum(), correct.sum())


def sentence_log_probs(decoded: Decoded, targets: Targets) -> Tensor:
    """The log-probability (B,) of each target sentence."""
    words = _spelling_log_probs(decoded, targets)[: len(targets.previous)]
    return words.new_zeros(len(targets.words.order)).index_add_(0, targets.words.owner, words)
