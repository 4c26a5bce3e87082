"""`AttentionalGRU`'s steps over whole sentences, with the gradient written out.

Autograd would take the gradients of the weights, the keys and the values at every step. Here each
is one product after the loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from onmt_lmm.data.layout import Packing
from onmt_lmm.model.recurrent import gru_cell

_aten = torch.ops.aten
_EPSILON = 1e-5  # `torch.nn.LayerNorm`'s


class Inputs(NamedTuple):
    """All that has a gradient, for N words of B sentences, longest first."""

    gates: Tensor  # (N, 3H)
    hidden: Tensor  # (B, H)
    keys: Tensor  # (B, L, H)
    values: Tensor  # (B, L, H)
    feed: Tensor
    recurrent: Tensor
    recurrent_bias: Tensor
    query_gain: Tensor
    query_bias: Tensor
    merge: Tensor
    merge_bias: Tensor
    output_gain: Tensor
    output_bias: Tensor


class _Normed(NamedTuple):
    """A LayerNorm's input, with what it found of it."""

    vector: Tensor
    mean: Tensor
    inverse_deviation: Tensor

    @staticmethod
    def of(vector: Tensor, gain: Tensor, bias: Tensor) -> tuple[Tensor, _Normed]:
        output, *found = torch.native_layer_norm(vector, gain.shape, gain, bias, _EPSILON)
        return output, _Normed(vector, *found)

    def backward(
        self, d_output: Tensor, gain: Tensor, bias: Tensor, of_input: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The gradients of the input, or else of the gain and the bias, in those three places."""
        wanted = [of_input, not of_input, not of_input]
        return _aten.native_layer_norm_backward(
            d_output, self.vector, gain.shape, *self[1:], gain, bias, wanted
        )


class _Step(NamedTuple):
    fed: Tensor
    before: Tensor
    weights: Tensor  # (n, 1, L)
    both: Tensor  # the query and the context
    hidden: _Normed
    merged: _Normed
    cell: gru_cell.Saved

    def flat(self) -> tuple[Tensor, ...]:
        """As autograd saves it, and so frees it in the backward pass."""
        plain = self.fed, self.before, self.weights, self.both
        return *plain, *self.hidden, *self.merged, *self.cell

    @classmethod
    def of(cls, flat: Sequence[Tensor]) -> _Step:
        return cls._make([*flat[:4], _Normed(*flat[4:7]), _Normed(*flat[7:10]), flat[10:]])


class AttentionLoop(torch.autograd.Function):
    """Gives the attentional vectors and the contexts, each (N, H)."""

    @staticmethod
    def forward(
        ctx: Any, packing: Packing, padding: Tensor, dropout_mask: Tensor, *inputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`padding` is (B, 1, L), and `dropout_mask` (N, H) has a factor for each value."""
        x = Inputs(*inputs)
        ruled_out = x.keys.new_zeros(padding.shape).masked_fill_(padding, -torch.inf)
        hidden, fed = x.hidden, torch.zeros_like(x.hidden)
        steps: list[Tensor] = []
        vectors, contexts = [], []
        for gates, factor in zip(x.gates.split(packing.sizes), dropout_mask.split(packing.sizes)):
            n = len(gates)
            before, fed = hidden[:n], fed[:n]
            gates = torch.addmm(gates, fed, x.feed.T) if steps else gates
            own = torch.addmm(x.recurrent_bias, before, x.recurrent.T)
            hidden, cell = gru_cell.forward(gates, own, before)
            query, normed = _Normed.of(hidden, x.query_gain, x.query_bias)
            weights = torch.baddbmm(ruled_out[:n], query[:, None], x.keys[:n].mT).softmax(2)
            contexts.append(torch.bmm(weights, x.values[:n]).squeeze(1))
            both = torch.cat([query, contexts[-1]], 1)
            summed = torch.addmm(x.merge_bias, both, x.merge.T).add_(query)
            vector, merged = _Normed.of(summed, x.output_gain, x.output_bias)
            steps += _Step(fed, before, weights, both, normed, merged, cell).flat()
            vectors.append(fed := vector.mul_(factor))
        ctx.packing = packing
        ctx.save_for_backward(dropout_mask, *inputs, *steps)
        return torch.cat(vectors), torch.cat(contexts)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_vectors: Tensor, d_contexts: Tensor) -> tuple[Tensor | None, ...]:
        (dropout_mask, *saved), inputs, sizes = (
            ctx.saved_tensors,
            len(Inputs._fields),
            ctx.packing.sizes,
        )
        x, each = Inputs(*saved[:inputs]), (len(saved) - inputs) // len(sizes)
        steps = [_Step.of(saved[start : start + each]) for start in range(inputs, len(saved), each)]
        query_norm, output_norm = (x.query_gain, x.query_bias), (x.output_gain, x.output_bias)
        d_hidden, d_fed, found = torch.zeros_like(x.hidden), torch.zeros_like(x.hidden), []
        given = zip(
            steps, d_vectors.split(sizes), d_contexts.split(sizes), dropout_mask.split(sizes)
        )
        for step, d_vector, d_context, factor in reversed([*given]):
            n = len(d_vector)
            d_vector = torch.add(d_vector, d_fed[:n]).mul_(factor)
            d_summed = step.merged.backward(d_vector, *output_norm, True)[0]
            d_query, d_attended = (d_summed @ x.merge)[:, None].chunk(2, 2)
            d_context = d_attended + d_context[:, None]
            d_weights = torch.bmm(d_context, x.values[:n].mT)
            d_scores = _aten._softmax_backward_data(d_weights, step.weights, 2, d_weights.dtype)
            d_query = torch.baddbmm(d_query, d_scores, x.keys[:n]).squeeze(1).add_(d_summed)
            d_after = step.hidden.backward(d_query, *query_norm, True)[0].add_(d_hidden[:n])
            d_gates, d_own, direct = gru_cell.backward(d_after, step.cell)
            torch.addmm(direct, d_own, x.recurrent, out=d_hidden[:n])
            torch.mm(d_gates, x.feed, out=d_fed[:n])
            found.append((d_vector, d_summed, d_context, d_scores, d_query, d_gates, d_own))
        d_vector, d_summed, d_context, d_scores, d_query, d_gates, d_own = map(
            torch.cat, zip(*reversed(found))
        )
        feds, befores, weights, boths, hiddens, mergeds, _ = zip(*steps)
        hidden, merged = (_Normed(*map(torch.cat, zip(*each))) for each in (hiddens, mergeds))
        both, padded, later = torch.cat(boths), ctx.packing.grid.padded, sizes[0]
        d_query_norm = hidden.backward(d_query, *query_norm, False)[1:]
        d_output_norm = merged.backward(d_vector, *output_norm, False)[1:]
        gradients = Inputs(
            d_gates,
            d_hidden,
            padded(d_scores.squeeze(1)).mT @ padded(both.chunk(2, 1)[0]),
            padded(torch.cat(weights).squeeze(1)).mT @ padded(d_context.squeeze(1)),
            d_gates[later:].T @ torch.cat(feds)[later:],
            d_own.T @ torch.cat(befores),
            d_own.sum(0),
            *d_query_norm,
            d_summed.T @ both,
            d_summed.sum(0),
            *d_output_norm,
        )
        return None, None, None, *gradients
