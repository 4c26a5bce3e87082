"""The training objective (eq. 12), summed over a batch's real words."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from onmt_lmm.data.layout import Targets
from onmt_lmm.model.latents import Latents, LatentSample, Used
from onmt_lmm.model.shape import Objective
from onmt_lmm.model.word_decoder import Decoded, WordDecoder
from onmt_lmm.text.inventory import PAD


class Loss(NamedTuple):
    total: Tensor  # what is minimised
    nll: Tensor  # what perplexity is computed from
    correct: Tensor  # how many symbols the model ranked first
    real: Tensor  # (N,) 1 for each packed word, or 0 where that is padding


def paper_objective(
    log_probs: Tensor,
    latents: Latents | None,
    sample: LatentSample | None,
    used: Used,
    objective: Objective,
    step: int | Tensor,
) -> Tensor:
    """Eq. 12: minus the words' log-probabilities given one sample of their latents, plus ρ times
    the expected number of continuous features (eq. 11)."""
    terms = latents.loss_terms(sample, used, objective, step) if latents and sample else {}
    return sum(terms.values(), -log_probs.sum())


def loss(
    decoded: Decoded,
    targets: Targets,
    decoder: WordDecoder,
    objective: Objective,
    step: int | Tensor,
) -> Loss:
    """Eq. 12, with the rivals' probability and label smoothing added. Padding adds nothing."""
    scores = _Scores.of(decoded, targets)
    rivals, real = _Rivals.of(scores.spellings, targets), scores.lengths.clamp(max=1)
    odds = rivals.lead + targets.rivals
    used = Used(targets.patterns, rivals.shares(odds, real), real[: len(targets.previous)])
    sample = decoded.words.sample
    total = paper_objective(rivals.others, decoder.latents, sample, used, objective, step)
    total = total - softplus(odds).sum()  # A word with a rival has the sum of their probabilities.
    if objective.label_smoothing:
        inventory = decoded.log_probs[:, : decoder.shape.symbols]
        excess = _smoothing(inventory, scores, used.shares, targets)
        total = total.add(excess, alpha=objective.label_smoothing)
    with torch.no_grad():
        counted = targets.counted[targets.symbols.owner] & scores.live
        correct = (decoded.log_probs.argmax(1) == targets.outputs) & counted
        nll = -(rivals.best(scores.spellings) * targets.counted).sum()
    return Loss(total, nll, correct.sum(), used.real)


def _smoothing(log_probs: Tensor, scores: _Scores, shares: Tensor, targets: Targets) -> Tensor:
    """A word gives up its share once, as a token would, and not once for each of its symbols."""
    weights = (shares / scores.lengths.clamp(min=1))[targets.symbols.owner] * scores.live
    return ((scores.symbols - log_probs.mean(1)) * weights).sum()


class _Scores(NamedTuple):
    symbols: Tensor  # each one's log-probability, or 0 for padding
    live: Tensor  # whether each symbol is no padding
    lengths: Tensor  # of the spellings. One that is padding has 0.
    spellings: Tensor  # the log-probability of each one's symbols and, if it is a word's, pattern

    @classmethod
    def of(cls, decoded: Decoded, targets: Targets) -> _Scores:
        live = targets.outputs != PAD
        gold = decoded.log_probs.gather(1, targets.outputs[:, None]).squeeze(1) * live
        zeros, owner = gold.new_zeros(len(targets.positions)), targets.symbols.owner
        totals, lengths = zeros.index_add(0, owner, gold), zeros.index_add(0, owner, live.to(gold))
        sample, first_rival = decoded.words.sample, len(totals) - len(targets.rivals)
        if sample is not None and (priors := sample.pattern_log_probs) is not None:
            cells = targets.positions * priors.size(1) + targets.patterns % priors.size(1)
            priced = torch.cat([targets.counted[:first_rival], lengths[first_rival:] > 0])
            totals = totals.addcmul(priors.flatten().index_select(0, cells), priced.to(totals))
        return cls(gold, live, lengths, totals)


class _Rivals(NamedTuple):
    """The last R spellings, each of which is a word again with another pattern."""

    others: Tensor  # the log-probabilities of the spellings before them
    places: Tensor  # (R,) their words
    lead: Tensor  # (R,) of each over its word, in log-probability

    @classmethod
    def of(cls, spellings: Tensor, targets: Targets) -> _Rivals:
        others, own = spellings.split([len(spellings) - len(targets.rivals), len(targets.rivals)])
        places = targets.positions[len(others) :]
        return cls(others, places, own - others.index_select(0, places))

    def shares(self, odds: Tensor, real: Tensor) -> Tensor:
        """A word and its rival share the other terms of the loss as they share the probability."""
        won = odds.detach().sigmoid().to(real)
        return torch.cat([real[: len(self.others)].index_add(0, self.places, won, alpha=-1), won])

    def best(self, values: Tensor) -> Tensor:
        """Some values of the spellings, with a rival's in its word's place where it is likelier."""
        chosen = values[len(self.others) :].where(self.lead > 0, values[self.places])
        return values.index_copy(0, self.places, chosen)


def word_log_probs(decoded: Decoded, targets: Targets) -> Tensor:
    """The log-probability (N,) of each packed word, with its likelier pattern."""
    spellings = _Scores.of(decoded, targets).spellings
    return _Rivals.of(spellings, targets).best(spellings)[: len(targets.previous)]


def sentence_log_probs(decoded: Decoded, targets: Targets) -> Tensor:
    """The log-probability (B,) of each target sentence."""
    words = word_log_probs(decoded, targets)
    return words.new_zeros(len(targets.words.order)).index_add_(0, targets.words.owner, words)


def best_patterns(decoded: Decoded, targets: Targets) -> Tensor:
    """That pattern (N,) of each packed word."""
    rivals = _Rivals.of(_Scores.of(decoded, targets).spellings, targets)
    return rivals.best(targets.patterns)[: len(targets.previous)]
