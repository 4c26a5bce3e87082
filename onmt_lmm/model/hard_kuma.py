"""The stretched and rectified Kumaraswamy distribution (§3.2, eq. 6)."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributions import Distribution, constraints
from torch.nn.functional import hardtanh

__all__ = ["HardKuma"]

LEFT, RIGHT = -0.1, 1.1  # the stretched support, footnote 5
SMALLEST_SHAPE, LARGEST_SHAPE = 1e-4, 1e4
_EDGE = 1e-6  # how far noise and densities are kept from 0 and 1


class Outcomes(NamedTuple):
    """The probabilities of exactly 0, exactly 1 and anything between: eq. 6a, 6b and 6c."""

    zero: Tensor
    one: Tensor
    between: Tensor


def _log1mexp(x: Tensor) -> Tensor:
    """log(1 − eˣ) for x < 0. Each branch sees only its own range, so its gradient is finite."""
    switch = -math.log(2)
    # `hardtanh` is a clamp whose gradient takes one kernel, and not three or more.
    near_zero = torch.log(-torch.expm1(hardtanh(x, 2 * switch, math.inf)))
    far = torch.log1p(-torch.exp(hardtanh(x, -math.inf, switch / 2)))
    return torch.where(x > switch, near_zero, far)


class HardKuma(Distribution):
    """A variable in [0, 1] with point masses at both ends and reparameterised samples.

    It computes in at least float32 whatever its arguments' precision, with the shapes held
    between `SMALLEST_SHAPE` and `LARGEST_SHAPE`.
    """

    arg_constraints: Any = {"a": constraints.positive, "b": constraints.positive}  # noqa: RUF012
    support: Any = constraints.unit_interval
    has_rsample = True

    def __init__(self, a: Tensor, b: Tensor, validate_args: bool | None = None) -> None:
        precision = torch.promote_types(a.dtype, torch.float32)
        self.a, self.b = (
            hardtanh(shape.to(precision), SMALLEST_SHAPE, LARGEST_SHAPE)
            for shape in torch.broadcast_tensors(a, b)
        )
        super().__init__(self.a.shape, validate_args=validate_args)

    def _log_above(self, value: float | Tensor) -> Tensor:
        """log P(the stretched variable > value)."""
        c = (value - LEFT) / (RIGHT - LEFT)
        return self.b * _log1mexp(self.a * (c.log() if isinstance(c, Tensor) else math.log(c)))

    @property
    def outcomes(self) -> Outcomes:
        above_zero, above_one = self._log_above(0.0), self._log_above(1.0)
        between = above_zero.exp() * -torch.expm1(above_one - above_zero)
        return Outcomes(-torch.expm1(above_zero), above_one.exp(), between)

    @property
    def mode(self) -> Tensor:
        """0, 1 or the Kumaraswamy mean, whichever outcome is likeliest (footnote 7)."""
        zero, one, between = self.outcomes
        a, b = self.a.double(), self.b.double()  # the log-gammas are large and nearly cancel
        log_mean = torch.lgamma(1 + 1 / a) + torch.lgamma(1 + b) - torch.lgamma(1 + 1 / a + b)
        end = (one > zero).to(zero.dtype)
        return torch.where(between > torch.maximum(zero, one), log_mean.exp().to(end.dtype), end)

    def cdf(self, value: Tensor) -> Tensor:
        return (-torch.expm1(self._log_above(value))).where(value < 1, 1.0)

    def icdf(self, value: Tensor) -> Tensor:
        """Footnote 4, then the stretch l + (r − l)c and the rectifier."""
        log_above = torch.log1p(-value.clamp(_EDGE, 1 - _EDGE))
        kumaraswamy = torch.exp(_log1mexp(log_above / self.b) / self.a)
        return hardtanh(LEFT + (RIGHT - LEFT) * kumaraswamy, 0, 1)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        shape = self._extended_shape(torch.Size(sample_shape))
        return self.icdf(torch.rand(shape, dtype=self.a.dtype, device=self.a.device))

    def log_prob(self, value: Tensor) -> Tensor:
        """The log of the mass at 0 and at 1, and of the density between them."""
        if self._validate_args:
            self._validate_sample(value)
        log_c = torch.log((value.to(self.a.dtype) - LEFT) / (RIGHT - LEFT))
        density = (
            torch.log(self.a * self.b / (RIGHT - LEFT))
            + (self.a - 1) * log_c
            + (self.b - 1) * _log1mexp(self.a * log_c)
        )
        at_zero = _log1mexp(self._log_above(0.0).clamp(max=-torch.finfo(self.a.dtype).tiny))
        return torch.where(value <= 0, at_zero, density.where(value < 1, self._log_above(1.0)))
