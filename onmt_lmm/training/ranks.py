"""Training on several devices or machines, in torch's process group.

OpenNMT-py's own exchanges need CUDA, never share the first weights, and divide by the number of
ranks a gradient that is already normalised over all of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, distributed

_Value = TypeVar("_Value")


def gpu_count() -> int:
    """The usable devices. torch also counts those whose driver is too old for it."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def own() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def gathered(value: _Value) -> list[_Value]:
    """Every rank's value, in the order of the ranks."""
    values = [value] * count()
    if values[1:]:
        distributed.all_gather_object(values, value)
    return values


def share_weights(model: torch.nn.Module) -> None:
    """Gives every rank the first rank's weights."""
    if count() > 1:
        for weight in model.state_dict().values():
            distributed.broadcast(weight, 0)


def sum_gradients(parameters: Sequence[Tensor]) -> None:
    if count() > 1:
        parts = (torch.zeros_like(p) if p.grad is None else p.grad for p in parameters)
        total = torch.cat([part.flatten() for part in parts])
        distributed.all_reduce(total)
        for parameter, part in zip(parameters, total.split([p.numel() for p in parameters])):
            parameter.grad = part.view_as(parameter)
