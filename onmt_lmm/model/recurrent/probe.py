"""A hand-written gradient is used only while it gives what torch gives with the module's layers."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Callable

import torch
from torch import Tensor, nn

Random = Callable[..., Tensor]  # gives a tensor of the sizes that it is called with


class Probed(nn.Module):
    """It has a plain way and a faster one, which it compares whenever a layer is replaced."""

    _verdict: tuple[tuple[int, ...], bool] = ((), False)

    def probe(self, random: Random) -> Sequence[Tensor]:
        """The results of the two ways, for small inputs from `random`."""
        raise NotImplementedError

    def may_go_fast(self) -> bool:
        if not torch.is_grad_enabled():  # The faster way gains little but in the backward pass.
            return False
        layers = tuple(map(id, self.modules()))
        if layers != self._verdict[0]:
            self._verdict = layers, _ways_agree(self)
        return self._verdict[1]


def _ways_agree(module: Probed) -> bool:
    """In values and gradients, on a copy with random weights. The run's seed is left alone."""
    generator, leaves = torch.Generator().manual_seed(0), []

    def random(*sizes: int) -> Tensor:
        leaves.append(torch.randn(sizes, generator=generator, dtype=torch.double))
        return leaves[-1].requires_grad_()

    try:
        twin = copy.deepcopy(module).to("cpu", torch.double).eval().requires_grad_()
        for weight in twin.parameters():
            bound = weight.shape[1:].numel() ** -0.5
            weight.detach().uniform_(-bound, bound, generator=generator)
            leaves.append(weight)
        results = twin.probe(random)
        d_result = torch.randn(results[0].shape, generator=generator, dtype=torch.double)
        options = {"retain_graph": True, "materialize_grads": True}
        fast, plain = ((r, *torch.autograd.grad(r, leaves, d_result, **options)) for r in results)
    except (AttributeError, RuntimeError, TypeError):  # The faster way misses a weight it expects.
        return False
    return all(map(torch.allclose, fast, plain))
