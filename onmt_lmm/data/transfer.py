"""Moving several tensors to a GPU in one copy, and telling when its memory has run out."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

_ALIGNMENT = 16  # bytes


def _parts(buffer: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    spans = (buffer[start : start + t.nbytes] for start, t in zip(_starts(like), like))
    return [span.view(tensor.dtype).view(tensor.shape) for span, tensor in zip(spans, like)]


def _starts(tensors: Sequence[Tensor]) -> list[int]:
    """Where each lies in the buffer, and last the buffer's size."""
    return [*accumulate((t.nbytes + -t.nbytes % _ALIGNMENT for t in tensors), initial=0)]


def _pinned(tensors: Sequence[Tensor]) -> Tensor:
    """NumPy fills it several times as fast as torch's views would."""
    *starts, size = _starts(tensors)
    buffer = torch.empty(size, dtype=torch.uint8, pin_memory=True)
    memory = buffer.numpy()
    for start, array in zip(starts, (tensor.numpy() for tensor in tensors)):
        np.ndarray(array.shape, array.dtype, memory, start)[...] = array
    return buffer


def uploaded(tensors: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """Tensors from the CPU go to a GPU in one pinned buffer, which the host does not wait for."""
    if device.type != "cuda" or not all(tensor.is_cpu for tensor in tensors):
        return [tensor.to(device) for tensor in tensors]
    return _parts(_pinned(tensors).to(device, non_blocking=True), tensors)


class FixedUpload:
    """Tensors on a GPU that keep their addresses, as the inputs of a CUDA graph must."""

    def __init__(self, like: Sequence[Tensor], device: torch.device) -> None:
        self._buffer = torch.empty(_starts(like)[-1], dtype=torch.uint8, device=device)
        self.tensors = _parts(self._buffer, like)

    def refill(self, tensors: Sequence[Tensor]) -> None:
        self._buffer.copy_(_pinned(tensors), non_blocking=True)


def out_of_memory(error: Exception) -> bool:
    """cuBLAS, cuDNN and the driver each say so in their own way."""
    said = "out of memory" in str(error) or "ALLOC_FAILED" in str(error)
    return said or isinstance(error, torch.cuda.OutOfMemoryError)
