"""Several models with the same symbols and patterns, as one."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from onmt_lmm.search.interface import Advanced, Spelt, WordModel
from onmt_lmm.text.inventory import Spelling


def averaged(log_probs: Sequence[Tensor], raw: bool) -> Tensor:
    """The mean of some distributions (..., V), or unless `raw` their normalised geometric mean."""
    if len(log_probs) == 1:
        return log_probs[0]
    stacked = torch.stack([*log_probs])
    return (stacked.logsumexp(0) if raw else stacked.mean(0)).log_softmax(-1)


class Ensemble:
    def __init__(self, models: Sequence[WordModel], raw: bool) -> None:
        self._models, self._raw = models, raw
        self.device, self.symbols = models[0].device, models[0].symbols

    def advance(
        self, sentences: Sequence[int], parents: Sequence[int], words: Sequence[Spelling]
    ) -> Advanced:
        patterns, attention = zip(*(m.advance(sentences, parents, words) for m in self._models))
        return Advanced(averaged(patterns, self._raw), torch.stack(attention).mean(0))

    def begin(self, prefixes: Tensor, patterns: Tensor) -> Tensor:
        states = [model.begin(prefixes, patterns) for model in self._models]
        self._widths = [each.size(1) for each in states]
        return torch.cat(states, 1)

    def spell(self, words: Tensor, states: Tensor, symbols: Tensor) -> Spelt:
        each = zip(self._models, states.split(self._widths, 1))
        log_probs, after = zip(*(model.spell(words, own, symbols) for model, own in each))
        return Spelt(averaged(log_probs, self._raw), torch.cat(after, 1))
