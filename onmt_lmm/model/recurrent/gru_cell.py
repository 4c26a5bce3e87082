"""What a GRU step does after its two products, with its gradient written out for `AttentionLoop`.

`gates` is W·x + b and `own` is U·h + c, each (N, 3H): reset, update and new, in turn. A GPU does
either direction in the one kernel that `torch.nn.GRUCell` uses.
"""

from __future__ import annotations

import torch
from torch import Tensor

_aten = torch.ops.aten

Saved = tuple[Tensor, ...]


def next_state(gates: Tensor, own: Tensor, hidden: Tensor) -> Tensor:
    """Autograd can follow it. It may overwrite `own`."""
    if own.is_cuda or not torch.is_grad_enabled():
        return forward(gates.to(own.dtype), own, hidden.to(own.dtype))[0]
    size = hidden.size(-1)
    switches, new = gates.split([2 * size, size], -1)
    own_switches, own_new = own.split([2 * size, size], -1)
    reset, update = torch.sigmoid(switches + own_switches).chunk(2, -1)
    new = torch.tanh(torch.addcmul(new, reset, own_new))
    return torch.lerp(new, hidden.to(new), update)


def forward(gates: Tensor, own: Tensor, hidden: Tensor) -> tuple[Tensor, Saved]:
    """The next state, and what `backward` needs. It may overwrite `own`."""
    if gates.is_cuda:
        after, workspace = _aten._thnn_fused_gru_cell(gates, own, hidden)
        return after, (workspace,)
    switches = 2 * hidden.size(1)
    own[:, :switches].add_(gates[:, :switches]).sigmoid_()
    reset, update, own_new = own.chunk(3, 1)
    new = torch.addcmul(gates[:, switches:], reset, own_new).tanh_()
    return torch.lerp(new, hidden, update), (reset, update, own_new, new, hidden)


def backward(d_after: Tensor, saved: Saved) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `gates`, `own` and `hidden`."""
    if d_after.is_cuda:
        return _aten._thnn_fused_gru_cell_backward(d_after, *saved, False)[:3]
    reset, update, own_new, new, hidden = saved
    d_gates = d_after.new_empty(len(new), 3 * new.size(1))
    d_reset, d_update, d_new = d_gates.chunk(3, 1)
    d_hidden = d_after * update
    scratch = d_after - d_hidden
    _aten.tanh_backward.grad_input(scratch, new, grad_input=d_new)
    torch.mul(d_new, own_new, out=scratch)
    _aten.sigmoid_backward.grad_input(scratch, reset, grad_input=d_reset)
    torch.sub(hidden, new, out=scratch).mul_(d_after)
    _aten.sigmoid_backward.grad_input(scratch, update, grad_input=d_update)
    d_own = d_gates.clone()
    d_own[:, -new.size(1) :].mul_(reset)
    return d_gates, d_own, d_hidden
