"""Moving several tensors to a GPU, or back, in one copy."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

_ALIGNMENT = 16  # bytes


def uploaded(tensors: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """Tensors from the CPU go to a GPU in one pinned buffer, which the host does not wait for."""
    if device.type != "cuda" or not all(tensor.is_cpu for tensor in tensors):
        return [tensor.to(device) for tensor in tensors]
    sizes = [tensor.numel() * tensor.element_size() for tensor in tensors]
    *starts, total = accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0)

    def parts(buffer: Tensor) -> list[Tensor]:
        spans = (buffer[start : start + size] for start, size in zip(starts, sizes))
        return [span.view(tensor.dtype).view(tensor.shape) for span, tensor in zip(spans, tensors)]

    pinned = torch.empty(total, dtype=torch.uint8, pin_memory=True)
    for part, tensor in zip(parts(pinned), tensors):
        part.copy_(tensor)
    return parts(pinned.to(device, non_blocking=True))


def downloaded(*tensors: Tensor) -> list[np.ndarray]:
    """The tensors as arrays of doubles, after one wait for their device."""
    whole = torch.cat([tensor.flatten().double() for tensor in tensors]).cpu()
    parts = whole.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape).numpy() for part, tensor in zip(parts, tensors)]
