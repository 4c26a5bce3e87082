"""Linear layers whose weights are packed once, in float32 or for `-precision int8`."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from torch import Tensor, from_numpy, nn

from onmt_lmm.search.compiled.kernels import array, in_threads, kernel
from onmt_lmm.search.compiled.products import Matrix, product, row_scales

_WORTH_QUANTISING = 2**15  # weights


@kernel
def linear(matrix: Matrix, x: np.ndarray) -> np.ndarray:
    return product(x, matrix)


class PackedLinear(nn.Linear):
    """For prediction on a CPU. With `int8` its weights have 8 bits, and its inputs up to 16.

    `weight` is then rounded too, so that forcing, which reads it, scores as search does.
    """

    def __init__(self, layer: nn.Linear, int8: bool = False) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias = layer.weight, layer.bias
        self.matrix = Matrix.packed(layer.weight, layer.bias, int8)
        if int8:
            scales = row_scales(layer.weight)[:, None]
            self.weight = nn.Parameter((layer.weight / scales).round() * scales)

    def forward(self, x: Tensor) -> Tensor:
        rows, size = array(x).reshape(-1, self.in_features), self.out_features
        parts = in_threads(
            lambda some: linear(self.matrix, rows[some]), len(rows), rows.size * size
        )
        found = np.concatenate(parts) if parts[1:] else parts[0]
        return from_numpy(np.ascontiguousarray(found[:, :size]).reshape(*x.shape[:-1], size))


def for_search(module: Any) -> Any:
    """A float32 module's copy for prediction, with its linear layers packed."""
    if type(module) is nn.Linear and not (module._forward_hooks or module._forward_pre_hooks):
        return PackedLinear(module)
    twin = copy.copy(module)
    twin.training = False
    twin._modules = {
        name: None if part is None else for_search(part) for name, part in module._modules.items()
    }
    return twin


def quantise(model: nn.Module) -> None:
    """Gives a model's large linear layers int8 weights."""
    for module in [*model.modules()]:
        for name, layer in module.named_children():
            if type(layer) is nn.Linear and layer.weight.numel() >= _WORTH_QUANTISING:
                setattr(module, name, PackedLinear(layer, int8=True))
