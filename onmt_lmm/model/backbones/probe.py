"""A hand-written gradient is used only while it gives what torch gives with the module's layers."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Callable

import torch
from torch import Tensor, nn

Random = Callable[..., Tensor]  # gives a tensor of the sizes that it is called with


def ways_agree(module: nn.Module, ways: Callable[[Any, Random], Sequence[Tensor]]) -> bool:
    """Whether the two results of `ways` have the same values and gradients.

    They are taken from a copy of the module with random weights. The run's seed is left alone.
    """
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
        results = ways(twin, random)
        d_result = torch.randn(results[0].shape, generator=generator, dtype=torch.double)
        options = {"retain_graph": True, "materialize_grads": True}
        fast, plain = ((r, *torch.autograd.grad(r, leaves, d_result, **options)) for r in results)
    except (AttributeError, RuntimeError, TypeError):  # The faster way misses a weight it expects.
        return False
    return all(map(torch.allclose, fast, plain))
