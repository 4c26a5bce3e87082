"""Products of a few rows with a matrix that was packed once, in float32 or int8.

A BLAS packs the matrix anew in each call, which for a few rows takes as long as the product.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor, nn
from torch.nn.functional import pad

from onmt_lmm.search.compiled import TALLY
from onmt_lmm.search.compiled.kernels import CPU, array, f32, inner

# Six rows of this many columns take twelve vector registers, of AVX-512 or else of AVX2.
_PANEL = 32 if "+avx512f" in CPU else 16
_LARGEST_WEIGHT, _LARGEST_INPUT, _LARGEST_SUM = 2**7 - 1, 2**15 - 1, 2**31 - 1


def row_scales(weight: Tensor) -> Tensor:
    """What a step of each row's integers is worth."""
    return weight.abs().amax(1).clamp(min=1e-30) / _LARGEST_WEIGHT


class Matrix(NamedTuple):
    """A linear layer from K inputs to N outputs. One of its first two fields is empty."""

    floats: np.ndarray  # (panels, K, columns)
    integers: np.ndarray  # (panels, K / 2, 2 columns), with a column's two weights side by side
    scales: np.ndarray  # (N,) of the integers
    bias: np.ndarray  # (N,)
    inputs: int
    tally: np.ndarray

    @classmethod
    def of(cls, layer: nn.Linear | None) -> Matrix:
        """No layer gives a matrix with no columns."""
        if layer is None:
            return cls.packed(torch.zeros(0, 1), None)
        return getattr(layer, "matrix", None) or cls.packed(layer.weight, layer.bias)

    @classmethod
    def packed(cls, weight: Tensor, bias: Tensor | None, int8: bool = False) -> Matrix:
        outputs, inputs = weight.shape
        floats = integers = torch.zeros(0, 0, 0)
        scales = row_scales(weight)
        if int8:
            rounded = pad((weight / scales[:, None]).round(), (0, inputs % 2, 0, -outputs % _PANEL))
            integers = rounded.view(-1, _PANEL, rounded.size(1) // 2, 2).transpose(1, 2).flatten(2)
        else:
            floats = pad(weight, (0, 0, 0, -outputs % _PANEL)).reshape(-1, _PANEL, inputs).mT
        offsets = array(torch.zeros(outputs) if bias is None else bias)
        # torch aligns its memory with the cache's lines, and NumPy does not.
        panels = array(floats.contiguous()), array(integers.to(torch.int8).contiguous(), np.int8)
        return cls(*panels, array(scales), offsets, inputs, TALLY)


def _tile(rows: int) -> Any:
    """A function that multiplies this many rows by a panel, with all the sums in registers.

    It is written in LLVM's vector instructions, which Numba would not find in a loop.
    """

    def generate(context: Any, code: Any, signature: Any, given: Any) -> None:
        x, panels, out = (
            context.make_array(kind)(context, code, value)
            for kind, value in zip(signature.args, given[:3])
        )
        (first, panel), depth = given[3:], code.extract_value(panels.shape, 1)
        integers, int32 = signature.args[1].dtype == types.int8, ir.IntType(32)
        lanes = ir.VectorType(int32 if integers else ir.FloatType(), _PANEL)
        pairs = [ir.VectorType(ir.IntType(bits), 2 * _PANEL) for bits in (8, 16, 32)]

        def address(table: Any, kind: Any, row: Any, width: Any, column: Any) -> Any:
            start = code.bitcast(table.data, kind.as_pointer())
            return code.gep(start, [code.add(code.mul(row, width), column)])

        def picked(vector: Any, places: Any) -> Any:
            return code.shuffle_vector(vector, vector, ir.VectorType(int32, _PANEL)([*places]))

        def added(total: Any, inputs: Any, weights: Any) -> Any:
            if not integers:
                return code.fadd(total, code.fmul(inputs, weights, flags=fused), flags=fused)
            wide = (code.sext(each, pairs[2]) for each in (code.bitcast(inputs, pairs[1]), weights))
            both = code.mul(*wide)
            even, odd = (picked(both, range(start, 2 * _PANEL, 2)) for start in (0, 1))
            return code.add(total, code.add(even, odd))

        fused, numbers = ["contract"], [code.add(first, first.type(n)) for n in range(rows)]
        sums = [cgutils.alloca_once_value(code, lanes(None)) for _ in numbers]
        with cgutils.for_range(code, depth) as loop:
            place = address(panels, pairs[0] if integers else lanes, panel, depth, loop.index)
            weights = code.load(place, align=1)
            for row, total in zip(numbers, sums):
                value = code.load(address(x, lanes.element, row, depth, loop.index))
                inputs = picked(code.insert_element(lanes(None), value, int32(0)), [0] * _PANEL)
                code.store(added(code.load(total), inputs, weights), total)
        floats, count = ir.VectorType(ir.FloatType(), _PANEL), code.extract_value(panels.shape, 0)
        for row, total in zip(numbers, map(code.load, sums)):
            total = code.sitofp(total, floats) if integers else total
            code.store(total, address(out, floats, row, count, panel), align=1)

    @intrinsic
    def tile(_: Any, x: Any, panels: Any, out: Any, row: Any, panel: Any) -> Any:
        return types.void(x, panels, out, types.intp, types.intp), generate

    return tile


_six_rows, _three_rows, _two_rows, _one_row = map(_tile, (6, 3, 2, 1))


@inner
def _sums(x: np.ndarray, panels: np.ndarray) -> np.ndarray:
    out = np.empty((len(x), len(panels) * _PANEL), f32)
    for start in range(0, len(x), 96):  # rows, which stay in the cache while the panels pass
        end = min(start + 96, len(x))
        for panel in range(len(panels)):
            row = end - (end - start) % 6
            for first in range(start, row, 6):
                _six_rows(x, panels, out, first, panel)
            if end - row >= 3:
                _three_rows(x, panels, out, row, panel)
                row += 3
            if end - row == 2:
                _two_rows(x, panels, out, row, panel)
            elif end - row == 1:
                _one_row(x, panels, out, row, panel)
    return out


@inner
def _quantised(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row has its own scale, so that it does not depend on its batch. No sum can overflow."""
    size = x.shape[1]
    limit = f32(min(_LARGEST_INPUT, _LARGEST_SUM // (_LARGEST_WEIGHT * size)))
    integers, scales = np.zeros((len(x), size + size % 2), np.int16), np.empty(len(x), f32)
    bits = x.view(np.int32)  # Without the sign, they are in the order of the magnitudes.
    for row in range(len(x)):
        top = np.int32(1 << 24)
        for i in range(size):
            top = max(top, np.int32(bits[row, i] & 0x7FFFFFFF))
        scales[row] = scale = max(np.int32(top).view(np.float32), f32(1e-20)) / limit
        for i in range(size):
            integers[row, i] = np.int32(np.rint(x[row, i] / scale))
    return integers, scales


@inner
def product(x: np.ndarray, matrix: Matrix) -> np.ndarray:
    """(M, K) to (M, N), and on to a whole panel with columns that mean nothing."""
    bias, scales = matrix.bias, matrix.scales
    if x.shape[1] != matrix.inputs:
        raise ValueError("a layer has another size than its input")
    matrix.tally[0] += x.size * len(bias)
    if len(matrix.integers):
        integers, own = _quantised(x)
        out = _sums(integers, matrix.integers)
        for row in range(len(x)):
            scale = own[row]
            for i in range(len(bias)):
                out[row, i] = out[row, i] * scale * scales[i] + bias[i]
        return out
    out = _sums(x, matrix.floats)
    for row in range(len(x)):
        for i in range(len(bias)):
            out[row, i] += bias[i]
    return out
