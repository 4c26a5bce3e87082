"""Dropout between an RNN's layers from torch's own random numbers, which a checkpoint can hold.

cuDNN's has a state of its own. torch seeds that once, and again whenever the generator's state is
set, and offers no way to read it. So a resumed run would drop other units than one that went on.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence


def run_layer_by_layer(model: nn.Module) -> None:
    """Changes each GRU or LSTM of several layers in place. Its weights and their names stay."""
    for module in model.modules():
        if isinstance(module, (nn.GRU, nn.LSTM)) and module.num_layers > 1:
            vars(module)["forward"] = _Layers(module)


class _Layers:
    """The `forward` of an RNN, through RNNs of one layer that share its weights."""

    def __init__(self, rnn: nn.GRU | nn.LSTM) -> None:
        self._rnn, self._layers = rnn, []
        self._directions = 1 + rnn.bidirectional
        for number in range(rnn.num_layers):
            layer = type(rnn)(
                self._directions * rnn.hidden_size if number else rnn.input_size,
                rnn.hidden_size,
                bias=rnn.bias,
                batch_first=rnn.batch_first,
                bidirectional=rnn.bidirectional,
                device="meta",
            )
            for name in [name for name, _ in layer.named_parameters()]:
                setattr(layer, name, getattr(rnn, name.replace("_l0", f"_l{number}")))
            layer.flatten_parameters()  # cuDNN wants a call's weights in a buffer of their own.
            self._layers.append(layer)

    def __call__(self, inputs: Any, start: Any = None) -> tuple[Any, Any]:
        rnn, finals = self._rnn, []
        for number, layer in enumerate(self._layers):
            if number:
                packed = isinstance(inputs, PackedSequence)
                kept = nn.functional.dropout(
                    inputs.data if packed else inputs, rnn.dropout, rnn.training
                )
                inputs = inputs._replace(data=kept) if packed else kept
            rows = slice(number * self._directions, (number + 1) * self._directions)
            if isinstance(start, tuple):  # an LSTM's state and cell
                own: Any = tuple(each[rows] for each in start)
            else:
                own = None if start is None else start[rows]
            inputs, final = layer.train(rnn.training)(inputs, own)
            finals.append(final)
        if isinstance(rnn, nn.LSTM):
            return inputs, tuple(map(torch.cat, zip(*finals)))
        return inputs, torch.cat(finals)
