"""The training objective (eq. 12), summed over a batch's real words."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from onmt_lmm.data.layout import Targets
from onmt_lmm.model.latents import Used
from onmt_lmm.model.shape import Objective
from onmt_lmm.model.word_decoder import Decoded, WordDecoder
from onmt_lmm.text.inventory import PAD


class Loss(NamedTuple):
    total: Tensor  # what is minimised
    nll: Tensor  # what perplexity is computed from
    correct: Tensor  # how many symbols the model ranked first
    real: Tensor  # (N,) 1 for each packed word, or 0 where that is padding


class _Scores(NamedTuple):
    symbols: Tensor  # each one's log-probability, or 0 for padding
    live: Tensor  # whether each symbol is no padding
    lengths: Tensor  # of the spellings. One that is padding has 0.
    spellings: Tensor  # the log-probability of each one's symbols and, if it is a word's, pattern
    places: Tensor  # (R,) the words that have a rival
    rivals: Tensor  # (R,) the last of `spellings`
    lead: Tensor  # (R,) of each rival over its word

    @classmethod
    def of(cls, decoded: Decoded, targets: Targets) -> _Scores:
        live = targets.outputs != PAD
        gold = decoded.log_probs.gather(1, targets.outputs[:, None]).squeeze(1) * live
        zeros, owner = gold.new_zeros(len(targets.positions)), targets.symbols.owner
        totals, lengths = zeros.index_add(0, owner, gold), zeros.index_add(0, owner, live.to(gold))
        sample, first_rival = decoded.words.sample, len(totals) - len(targets.rivals)
        if sample is not None and (priors := sample.pattern_log_probs) is not None:
            cells = targets.positions * priors.size(1) + targets.patterns % priors.size(1)
            chosen = priors.flatten().index_select(0, cells)
            priced = torch.cat([targets.counted[:first_rival], lengths[first_rival:] > 0])
            totals = totals + chosen * priced
        places, rivals = targets.positions[first_rival:], totals[first_rival:]
        lead = rivals - totals.index_select(0, places)
        return cls(gold, live, lengths, totals, places, rivals, lead)

    def best(self, own: Tensor, rivals: Tensor) -> Tensor:
        """Some values of the spellings, with a rival's in its word's place where it is likelier."""
        return own.index_copy(0, self.places, rivals.where(self.lead > 0, own[self.places]))


def loss(
    decoded: Decoded,
    targets: Targets,
    decoder: WordDecoder,
    objective: Objective,
    step: int | Tensor,
) -> Loss:
    """A word with a rival has the weighted sum of their probabilities. Padding adds nothing."""
    log_probs, owner = decoded.log_probs, targets.symbols.owner
    scores, first_rival = _Scores.of(decoded, targets), len(targets.positions) - len(targets.rivals)
    odds, real = scores.lead + targets.rivals, scores.lengths.clamp(max=1)
    total = -(scores.spellings[:first_rival].sum() + softplus(odds).sum())
    # A word and its rival share the other terms, as they share that probability.
    won = odds.detach().sigmoid().to(real)
    shares = torch.cat([real[:first_rival].index_add(0, scores.places, won, alpha=-1), won])
    if objective.label_smoothing:
        # A word gives up that share once, as a token would, and not once for each of its symbols.
        weights = (shares / scores.lengths.clamp(min=1))[owner] * scores.live
        excess = scores.symbols - log_probs[:, : decoder.shape.symbols].mean(1)
        total = total + objective.label_smoothing * (excess * weights).sum()
    real = real[: len(targets.previous)]
    if decoder.latents and (sample := decoded.words.sample):
        used = Used(targets.patterns, shares, real)
        total = sum(decoder.latents.loss_terms(sample, used, objective, step).values(), total)
    with torch.no_grad():
        correct = (log_probs.argmax(1) == targets.outputs) & targets.counted[owner] & scores.live
        nll = -(scores.best(scores.spellings, scores.rivals) * targets.counted).sum()
    return Loss(total, nll, correct.sum(), real)


def word_log_probs(decoded: Decoded, targets: Targets) -> Tensor:
    """The log-probability (N,) of each packed word, with its likelier pattern."""
    scores = _Scores.of(decoded, targets)
    return scores.best(scores.spellings, scores.rivals)[: len(targets.previous)]


def sentence_log_probs(decoded: Decoded, targets: Targets) -> Tensor:
    """The log-probability (B,) of each target sentence."""
    words = word_log_probs(decoded, targets)
    return words.new_zeros(len(targets.words.order)).index_add_(0, targets.words.owner, words)


def best_patterns(decoded: Decoded, targets: Targets) -> Tensor:
    """That pattern (N,) of each packed word."""
    scores, patterns = _Scores.of(decoded, targets), targets.patterns
    rivals = patterns[len(patterns) - len(targets.rivals) :]
    return scores.best(patterns, rivals)[: len(targets.previous)]
