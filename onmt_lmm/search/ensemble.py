"""Several models with the same symbols and patterns, as one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from onmt_lmm.data.layout import Grid
from onmt_lmm.model.state import State
from onmt_lmm.model.word_decoder import Decoded
from onmt_lmm.search.interface import SymbolStep, WordModel, WordStep


def averaged(log_probs: Sequence[Tensor], raw: bool) -> Tensor:
    """The mean of some distributions (..., V), or unless `raw` their normalised geometric mean."""
    if len(log_probs) == 1:
        return log_probs[0]
    stacked = torch.stack([*log_probs])
    return (stacked.logsumexp(0) if raw else stacked.mean(0)).log_softmax(-1)


def averaged_forcing(members: Sequence[Decoded], raw: bool) -> Decoded:
    """What teacher forcing gives for an ensemble, from what it gives for each member."""
    words, samples = members[0].words, [each.words.sample for each in members]
    patterns = [s.pattern_log_probs for s in samples if s and s.pattern_log_probs is not None]
    if words.sample and patterns:
        sample = words.sample._replace(pattern_log_probs=averaged(patterns, raw))
        words = words._replace(sample=sample)
    return Decoded(averaged([each.log_probs for each in members], raw), words)


class Ensemble:
    """A `WordModel` whose state is a tuple of its members' states."""

    def __init__(self, models: Sequence[WordModel], raw: bool) -> None:
        self._models, self._raw = models, raw

    def with_room(self, state: State, words: int) -> State:
        return tuple(model.with_room(own, words) for model, own in zip(self._models, state))

    def advance(self, memory: State, state: State, words: Tensor, grid: Grid) -> WordStep:
        steps = (m.advance(a, b, words, grid) for m, a, b in zip(self._models, memory, state))
        patterns, attention, *states = zip(*steps)
        mean = torch.stack(attention).mean(0) if attention[1:] else attention[0]
        return WordStep(averaged(patterns, self._raw), mean, *states)

    def begin(self, words: State, prefixes: Tensor, patterns: Tensor, grid: Grid) -> SymbolStep:
        return self._mean(
            m.begin(own, prefixes, patterns, grid) for m, own in zip(self._models, words)
        )

    def spell(self, state: State, symbols: Tensor, grid: Grid) -> SymbolStep:
        return self._mean(m.spell(own, symbols, grid) for m, own in zip(self._models, state))

    def _mean(self, steps: Iterable[SymbolStep]) -> SymbolStep:
        log_probs, states = zip(*steps)
        return SymbolStep(averaged(log_probs, self._raw), states)
