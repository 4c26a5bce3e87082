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


class Loss(NamedTuple):
    total: Tensor  # what is minimised
    nll: Tensor  # what perplexity is computed from
    correct: Tensor  # how many symbols the model ranked first


class _Scores(NamedTuple):
    spellings: Tensor  # the log-probability of each one's symbols and, if it is a word's, pattern
    places: Tensor  # (R,) the words that have a rival
    rivals: Tensor  # (R,) the last of `spellings`

    @classmethod
    def of(cls, decoded: Decoded, targets: Targets) -> _Scores:
        gold = decoded.log_probs.gather(1, targets.outputs[:, None]).squeeze(1)
        totals = gold.new_zeros(len(targets.positions)).index_add(0, targets.symbols.owner, gold)
        sample, first_rival = decoded.words.sample, len(totals) - len(targets.rivals)
        if sample is not None and sample.pattern_log_probs is not None:
            chosen = sample.pattern_log_probs[targets.positions, targets.patterns]
            rival = torch.arange(len(totals), device=totals.device) >= first_rival
            totals = totals + chosen * (targets.counted | rival)
        return cls(totals, targets.positions[first_rival:], totals[first_rival:])

    def best(self, own: Tensor, rivals: Tensor) -> Tensor:
        """Some values of the spellings, with a rival's in its word's place where it is likelier."""
        wins = self.rivals > self.spellings[self.places]
        return own.index_copy(0, self.places, rivals.where(wins, own[self.places]))


def loss(
    decoded: Decoded, targets: Targets, decoder: WordDecoder, objective: Objective, step: int
) -> Loss:
    """A word with a rival has the weighted sum of their probabilities."""
    latents, symbols = decoder.latents, decoder.shape.symbols
    log_probs, scores = decoded.log_probs, _Scores.of(decoded, targets)
    spellings, places, rivals = scores
    odds = rivals + targets.rivals - spellings[places]
    total = rivals.sum() - spellings.sum() - softplus(odds).sum()
    # A word and its rival share the other terms, as they share that probability.
    won = odds.detach().sigmoid()
    shares = torch.cat(
        [won.new_ones(len(spellings) - len(won)).index_copy(0, places, 1 - won), won]
    )
    if objective.label_smoothing:
        # A word gives up that share once, as a token would, and not once for each of its symbols.
        gold, owner = log_probs.gather(1, targets.outputs[:, None])[:, 0], targets.symbols.owner
        lengths = torch.zeros_like(spellings).index_add(0, owner, torch.ones_like(gold))
        excess = (gold - log_probs[:, :symbols].mean(1)) / lengths[owner] * shares[owner]
        total = total + objective.label_smoothing * excess.sum()
    if latents and (sample := decoded.words.sample):
        used = Used(targets.patterns, shares)
        total = sum(latents.loss_terms(sample, used, objective, step).values(), total)
    correct = (log_probs.argmax(1) == targets.outputs) & targets.counted[targets.symbols.owner]
    nll = -(scores.best(spellings, rivals).detach() * targets.counted).sum()
    return Loss(total, nll, correct.sum())


def sentence_log_probs(decoded: Decoded, targets: Targets) -> Tensor:
    """The log-probability (B,) of each target sentence, with each word's likelier pattern."""
    scores = _Scores.of(decoded, targets)
    words = scores.best(scores.spellings, scores.rivals)[: len(targets.previous)]
    return words.new_zeros(len(targets.words.order)).index_add_(0, targets.words.owner, words)


def best_patterns(decoded: Decoded, targets: Targets) -> Tensor:
    """That pattern (N,) of each packed word."""
    scores, patterns = _Scores.of(decoded, targets), targets.patterns
    rivals = patterns[len(patterns) - len(targets.rivals) :]
    return scores.best(patterns, rivals)[: len(targets.previous)]
