"""Sequences of symbols as 64-bit numbers, so that comparing two beginnings is one operator.

The hash of a sequence with one more symbol s is (hash + s − PAD) · `MULTIPLIER`, modulo 2⁶⁴. The
empty sequence has 0.
"""

from __future__ import annotations

import torch
from torch import Tensor

from onmt_lmm.text.inventory import PAD

MULTIPLIER = 0x5851F42D4C957F2D
_INVERSE = (pow(MULTIPLIER, -1, 1 << 64) + (1 << 63)) % (1 << 64) - (1 << 63)


def _powers(base: int, symbols: Tensor) -> Tensor:
    return symbols.new_full(symbols.shape[-1:], base).cumprod(0)


def extended(hashes: Tensor, symbols: Tensor) -> Tensor:
    return (hashes + (symbols - PAD)) * MULTIPLIER


def of_reversed(symbols: Tensor) -> Tensor:
    """The hash (...) of sequences (..., T) that have their last symbol first, and then padding."""
    return ((symbols - PAD) * _powers(MULTIPLIER, symbols)).sum(-1)


def before_each(symbols: Tensor, starts: Tensor | None = None) -> Tensor:
    """The hash (..., T) of the symbols before each place, back to the last of `starts`."""
    terms = (symbols - PAD) * _powers(_INVERSE, symbols)
    sums = terms.cumsum(-1) - terms
    if starts is not None:
        places = torch.arange(symbols.size(-1), device=symbols.device)
        sums = sums - sums.gather(-1, (starts * places).cummax(-1).values)
    return sums * _powers(MULTIPLIER, symbols)


def edges(hashes: Tensor) -> Tensor:
    """Sorted, distinct hashes (N,) as the table that `find` searches."""
    return torch.stack([hashes, hashes + 1], 1).flatten()


def find(hashes: Tensor, table: Tensor) -> Tensor:
    """2n + 1 for the n-th hash of the table, and an even number for any that it lacks."""
    return torch.bucketize(hashes.contiguous(), table, right=True)
