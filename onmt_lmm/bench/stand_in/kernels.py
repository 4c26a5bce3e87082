"""The operators that only CUDA has, or that take other types there, in plain torch."""

from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten


def _one_type(*tensors: Any) -> torch.dtype:
    (kind,) = {tensor.dtype for tensor in tensors if tensor is not None}
    return kind


def _gru(gates: Tensor, own: Tensor, hidden: Tensor) -> tuple:
    (reset, update, new), (own_reset, own_update, own_new) = gates.chunk(3, 1), own.chunk(3, 1)
    reset, update = (reset + own_reset).sigmoid(), (update + own_update).sigmoid()
    new = (new + reset * own_new).tanh()
    return torch.lerp(new, hidden, update), torch.cat([reset, update, new, hidden, own_new], 1)


def _thnn_fused_gru_cell(
    gates: Tensor, own: Tensor, hidden: Tensor, bias: Any = None, own_bias: Any = None
) -> tuple:
    kind = _one_type(gates, own, hidden, bias, own_bias)
    assert gates.shape == own.shape == (len(hidden), 3 * hidden.size(1))
    if bias is not None:
        gates, own = gates + bias, own + own_bias
    return tuple(part.to(kind) for part in _gru(gates.float(), own.float(), hidden.float()))


def _thnn_fused_gru_cell_backward(d_after: Tensor, workspace: Tensor, has_bias: bool) -> tuple:
    kind, d_after = _one_type(d_after, workspace), d_after.float()
    reset, update, new, hidden, own_new = workspace.float().chunk(5, 1)
    d_new = aten.tanh_backward(d_after * (1 - update), new)
    d_reset = aten.sigmoid_backward(d_new * own_new, reset)
    d_update = aten.sigmoid_backward(d_after * (hidden - new), update)
    both = [torch.cat([d_reset, d_update, last], 1).to(kind) for last in (d_new, d_new * reset)]
    biases = (each.sum(0) if has_bias else None for each in both)
    return *both, (d_after * update).to(kind), *biases


def _wide(value: Any) -> Any:
    return value.float() if getattr(value, "dtype", None) == torch.half else value


def native_layer_norm(x: Tensor, shape: Any, gain: Any, bias: Any, epsilon: float) -> tuple:
    """The mean and the deviation stay in float32."""
    output, *moments = aten.native_layer_norm(*map(_wide, (x, shape, gain, bias, epsilon)))
    return output.to(_one_type(x, gain, bias)), *moments


def native_layer_norm_backward(*given: Any) -> tuple:
    kind = _one_type(*given[:2], *given[5:7])
    found = aten.native_layer_norm_backward(*map(_wide, given))
    return tuple(None if each is None else each.to(kind) for each in found)


def _softmax(x: Tensor, dim: int, to_float: bool, operator: Any = aten._softmax) -> Tensor:
    return operator(_wide(x), dim, False).to(torch.float if to_float else x.dtype)


def _log_softmax(x: Tensor, dim: int, to_float: bool) -> Tensor:
    return _softmax(x, dim, to_float, aten._log_softmax)


def _softmax_backward_data(
    d_y: Tensor, y: Tensor, dim: int, kind: torch.dtype, operator: Any = aten._softmax_backward_data
) -> Tensor:
    _one_type(d_y, y)
    return operator(_wide(d_y), _wide(y), dim, _wide(y).dtype).to(kind)


def _log_softmax_backward_data(d_y: Tensor, y: Tensor, dim: int, kind: torch.dtype) -> Tensor:
    return _softmax_backward_data(d_y, y, dim, kind, aten._log_softmax_backward_data)


def _amp_foreach_non_finite_check_and_unscale_(
    gradients: list[Tensor], overflowed: Tensor, factor: Tensor
) -> None:
    for gradient in gradients:
        overflowed.masked_fill_(~gradient.mul_(factor).isfinite().all(), 1)


def _amp_update_scale_(
    scale: Tensor,
    successes: Tensor,
    overflowed: Tensor,
    growth: float,
    backoff: float,
    interval: int,
) -> Tensor:
    successes.copy_(successes * 0 if overflowed else (successes + 1) % interval)
    return scale.mul_(backoff if overflowed else 1 if successes else growth)


def _fused_adam_(
    weights: list[Tensor],
    gradients: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    _: list[Tensor],
    steps: list[Tensor],
    *,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    **options: Any,
) -> None:
    overflowed, scale = options.get("found_inf"), options.get("grad_scale")
    assert scale is None and not options["weight_decay"]
    for weight, gradient, mean, square, step in zip(weights, gradients, means, squares, steps):
        assert weight.stride() == gradient.stride() == mean.stride()
        if not overflowed:
            mean.lerp_(gradient, 1 - beta1), square.lerp_(gradient.square(), 1 - beta2)
            deviation = (square / (1 - beta2 ** step.item())).sqrt() + eps
            weight.addcdiv_(mean, deviation, value=-lr / (1 - beta1 ** step.item()))


def run(operator: Any, args: Any, kwargs: Any) -> Any:
    """Runs a CUDA operator on CPU tensors. What the CPU lacks in float16 is rounded to that."""
    try:
        return globals().get(operator.overloadpacket.__name__, operator)(*args, **kwargs)
    except RuntimeError as error:
        if "not implemented for 'Half'" not in str(error):
            raise
    found = operator(*map(_wide, args), **{name: _wide(each) for name, each in kwargs.items()})
    if operator._schema.is_mutable:
        return kwargs.get("out", kwargs.get("grad_input", args[0])).copy_(found)
    return found.half()
