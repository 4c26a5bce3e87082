"""Linear layers whose weights are packed once, in float32 or for `-precision int8`."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from onmt_lmm.search.compiled.arithmetic import array, in_threads, kernel
from onmt_lmm.search.compiled.products import Matrix, product, row_scales

_WORTH_QUANTISING = 2**15  # weights


@kernel
def linear(x: np.ndarray, matrix: Matrix) -> np.ndarray:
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

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor | None = None) -> PackedLinear:
        layer = nn.Linear(weight.size(1), len(weight), bias=False, device="meta")
        layer.weight = nn.Parameter(weight)
        if bias is not None:
            layer.bias = nn.Parameter(bias)
        return cls(layer)

    def times(self, rows: np.ndarray) -> np.ndarray:
        size = self.out_features
        parts = in_threads(
            lambda some: linear(rows[some], self.matrix), len(rows), rows.size * size
        )
        return array((np.concatenate(parts) if parts[1:] else parts[0])[:, :size])

    def forward(self, x: Tensor) -> Tensor:
        found = self.times(array(x).reshape(-1, self.in_features))
        return torch.from_numpy(found.reshape(*x.shape[:-1], self.out_features))


def quantise(model: nn.Module) -> None:
    """Gives a model's large linear layers int8 weights."""
    for module in [*model.modules()]:
        for name, layer in module.named_children():
            if type(layer) is nn.Linear and layer.weight.numel() >= _WORTH_QUANTISING:
                setattr(module, name, PackedLinear(layer, int8=True))
