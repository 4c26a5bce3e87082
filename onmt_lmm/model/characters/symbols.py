"""What the parts of the output head share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

import torch
from torch import Tensor, nn

from onmt_lmm.text.inventory import UNKNOWN
from onmt_lmm.text.words import lower_initial


class SmallEmbedding(nn.Embedding):
    """It starts near zero, so a row that training seldom sees does no harm."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=0.005)


class WithTables(nn.Module):
    """Its plain tensors move with it. The host would demand buffers of every checkpoint."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        tables = {k: fn(v) for k, v in vars(self).items() if isinstance(v, Tensor)}
        vars(self).update(tables)
        return super()._apply(fn, recurse)


class Symbols(WithTables):
    """The inventory's symbols. Higher ids are a sentence's extra symbols."""

    def __init__(self, size: int, texts: Sequence[str]) -> None:
        super().__init__()
        ids = {text: number for number, text in enumerate(texts)}
        lower = [ids.get(lower_initial(text), ids[text]) for text in texts] or [*range(size)]
        self.lower = torch.tensor(lower)  # (V,) each one in lower case

    def known(self, symbols: Tensor) -> Tensor:
        return symbols.masked_fill(symbols >= len(self.lower), UNKNOWN)

    def folded(self, symbols: Tensor) -> Tensor:
        return symbols.where(symbols >= len(self.lower), self.lower[self.known(symbols)])
