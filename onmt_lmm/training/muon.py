"""Muon: orthogonalised momentum for the hidden matrices, and Adam for the other weights.

It follows Jordan et al. (2024), with the scale and the weight decay of Liu et al. (2025).
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Callable, NamedTuple

import torch
from torch import Tensor, distributed, nn
from torch.optim.adam import adam  # type: ignore[attr-defined]

from onmt_lmm.training import ranks

MOMENTUM = 0.95
RATE_RATIO = 1.5  # of the matrices' learning rate to Adam's
WEIGHT_DECAY = 0.1  # of the matrices alone
_ADAM_STEP_SIZE = 0.2  # The root mean square of a step of Adam, which a matrix's is scaled to.
_SHORTEST_SIDE = 32
# Each is the (a, b, c) of ax + bx³ + cx⁵ that comes closest to 1 on the range that the one before
# leaves (Amsel et al. 2025). Together they take 0.004 to 1.02 into 0.85 to 1.15.
_POLYNOMIALS = (
    (8.0317, -22.0015, 15.5095),
    (3.8891, -2.7511, 0.5008),
    (3.3209, -2.3991, 0.4698),
    (2.3363, -1.6533, 0.3935),
)
# A GPU does about this many multiplications in the time that it takes to launch a batch's kernels.
_PRODUCTS_PER_BATCH = 1e10


def hidden_matrices(model: nn.Module, output: nn.Module) -> list[Tensor]:
    """All matrices but the narrow ones, the embeddings and those of the output layer."""
    tables = (m for m in model.modules() if isinstance(m, (nn.Embedding, nn.EmbeddingBag)))
    others = {weight for module in (output, *tables) for weight in module.parameters()}
    matrices = (p for p in model.parameters() if p.dim() == 2 and p not in others)
    return [matrix for matrix in matrices if min(matrix.shape) >= _SHORTEST_SIDE]


def orthogonalise(x: Tensor) -> Tensor:
    """Brings the singular values of each matrix of a batch near 1, by Newton-Schulz iterations.

    Rows and columns of zeros stay zero, and do not change the rest.
    """
    wide = x.size(1) <= x.size(2)
    for iteration, (a, b, c) in enumerate(_POLYNOMIALS):
        gram = x @ x.mT if wide else x.mT @ x
        if not iteration:
            # The Gram matrix's norm bounds the largest singular value more tightly than x's own.
            norm = torch.linalg.matrix_norm(gram, keepdim=True).add_(1e-14)
            gram, x = gram.div_(norm), x * norm.rsqrt()
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, factor, x, beta=a) if wide else torch.baddbmm(x, x, factor, beta=a)
    return x


def can_fuse(device: torch.device) -> bool:
    """Whether torch has Adam's step as one kernel, for which a loss scaler need not wait."""
    return device.type == "cuda" or torch.__version__ >= "2.4"


@cache
def product_type(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it. Where torch emulates that, float32 is faster."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported()
    else:
        from llvmlite.binding import get_host_cpu_features  # torch can tell only from 2.5 on.

        native = torch.backends.mkldnn.is_available() and get_host_cpu_features().get("avx512bf16")
    return torch.bfloat16 if native else torch.float32


class _Batch(NamedTuple):
    """Matrices that are orthogonalised together, each padded with zeros to one shape."""

    shape: torch.Size
    members: list[int]
    scales: Tensor  # (members, 1, 1), from an orthogonal matrix to the size of Adam's step

    def empty(self) -> Tensor:
        return self.scales.new_zeros(len(self.members), *self.shape)

    def apply(self, operator: Callable, padded: Tensor, matrices: Sequence[Tensor]) -> None:
        """Calls a `_foreach` operator with the matrices' places in `padded`, and the matrices."""
        # Such an operator launches one kernel only if all its tensors are contiguous.
        lists: dict[bool, list[tuple[Tensor, Tensor]]] = {}
        for place, matrix in zip(padded.unbind(), (matrices[n] for n in self.members)):
            if place.shape != matrix.shape:
                place = place if _fits(matrix.shape, self.shape) else place.T
                place = place[: matrix.size(0), : matrix.size(1)]
            lists.setdefault(place.is_contiguous(), []).append((place, matrix))
        for pairs in lists.values():
            operator(*zip(*pairs))


def _fits(shape: Sequence[int], room: Sequence[int]) -> bool:
    return shape[0] <= room[0] and shape[1] <= room[1]


def _products(shape: Sequence[int]) -> int:
    """The multiplications that orthogonalise one matrix."""
    short, long = sorted(shape)
    return len(_POLYNOMIALS) * short**2 * (2 * long + short)


@cache
def _batches(shapes: tuple[torch.Size, ...], device: torch.device) -> list[_Batch]:
    """One for each shape, but on a GPU a shape joins a larger one where padding costs less."""
    allowance = _PRODUCTS_PER_BATCH if device.type == "cuda" else 0
    members: dict[torch.Size, list[int]] = {}
    for shape in sorted({*shapes}, key=lambda each: (_products(each), each), reverse=True):
        own = [number for number, each in enumerate(shapes) if each == shape]
        rooms = (room for room in members if _fits(sorted(shape), sorted(room)))
        room = min(rooms, key=_products, default=shape)
        waste = len(own) * (_products(room) - _products(shape))
        members.setdefault(room if waste < allowance else shape, []).extend(own)
    scales = torch.tensor([_ADAM_STEP_SIZE * max(shape) ** 0.5 for shape in shapes])[:, None, None]
    return [_Batch(shape, own, scales[own].to(device)) for shape, own in members.items()]


class Muon(torch.optim.Optimizer):
    """Those of `parameters` that are not among `matrices` take Adam's step, at the rate `lr`."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        matrices: Iterable[Tensor],
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        parameters, self._matrices = [*parameters], {*matrices}
        # A loss scaler then hands over its verdict as a tensor, and does not wait for it.
        fused = self._step_supports_amp_scaling = can_fuse(parameters[0].device)
        # There is one group, so that what clips each group's gradient clips the whole.
        super().__init__(parameters, {"lr": lr, "betas": betas, "fused": fused})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        scale, found_inf = getattr(self, "grad_scale", None), getattr(self, "found_inf", None)
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            if weights and scale is not None:
                torch._foreach_mul_([weight.grad for weight in weights], 1 / scale.view(()))
            if matrices := [weight for weight in weights if weight in self._matrices]:
                self._step_matrices(matrices, RATE_RATIO * group["lr"], found_inf)
            if others := [weight for weight in weights if weight not in self._matrices]:
                self._step_adam(others, group, found_inf)
        return loss

    def _states(
        self, weights: list[Tensor], name: str, start: Callable[[Tensor], Tensor] = torch.zeros_like
    ) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = start(weight)
        return [self.state[weight][name] for weight in weights]

    def _step_adam(
        self, weights: list[Any], group: dict[str, Any], found_inf: Tensor | None
    ) -> None:
        adam(
            weights,
            [weight.grad for weight in weights],
            self._states(weights, "exp_avg"),
            self._states(weights, "exp_avg_sq"),
            [],
            self._states(weights, "step", lambda weight: weight.new_zeros(())),
            fused=group["fused"],
            found_inf=found_inf,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def _step_matrices(self, matrices: list[Any], rate: float, found_inf: Tensor | None) -> None:
        gradients, momenta = [m.grad for m in matrices], self._states(matrices, "momentum")
        finite: Any = 1.0
        if found_inf is not None:  # After an overflow every change below is zero.
            flat = torch.cat([gradient.flatten() for gradient in gradients])
            parts = flat.masked_fill_(found_inf > 0, 0).split([m.numel() for m in matrices])
            gradients = [part.view_as(matrix) for part, matrix in zip(parts, matrices)]
            finite = (found_inf == 0).float().view(())
        torch._foreach_mul_(momenta, 1 - (1 - MOMENTUM) * finite)
        torch._foreach_add_(momenta, gradients, alpha=1 - MOMENTUM)
        directions = torch._foreach_lerp(gradients, momenta, MOMENTUM)  # Nesterov's look ahead

        rate, device = rate * finite, matrices[0].device
        batches = _batches(tuple(matrix.shape for matrix in matrices), device)
        steps = [batch.empty() for batch in batches]
        # The ranks share the work. Each might round differently, and their weights have to agree.
        for batch, step in [*zip(batches, steps)][ranks.own() :: ranks.count()]:
            batch.apply(torch._foreach_copy_, step, directions)
            torch.mul(orthogonalise(step.to(product_type(device))), batch.scales * rate, out=step)
        torch._foreach_mul_(matrices, 1 - WEIGHT_DECAY * rate)
        for number, (batch, step) in enumerate(zip(batches, steps)):
            if ranks.count() > 1:
                distributed.broadcast(step, number % ranks.count())
            batch.apply(lambda parts, weights: torch._foreach_sub_(weights, parts), step, matrices)
