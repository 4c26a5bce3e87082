"""An RNN that runs layer by layer, against torch's own."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

from onmt_lmm.training.rnn_dropout import run_layer_by_layer


def results(rnn, inputs, start):
    torch.manual_seed(1)
    outputs, final = rnn(inputs, start)
    outputs = outputs if torch.is_tensor(outputs) else outputs[0]
    return outputs, final, torch.autograd.grad(outputs.square().sum(), [*rnn.parameters()])


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
@pytest.mark.parametrize("encoder", [True, False])
@pytest.mark.parametrize("training", [True, False])
def test_it_gives_the_values_and_gradients_of_the_whole(kind, encoder, training):
    """An encoder's input is packed, and a decoder has a first state. A CPU drops alike in both."""
    whole = kind(5, 4, 3, batch_first=encoder, bidirectional=encoder, dropout=0.1).train(training)
    run_layer_by_layer(layered := copy.deepcopy(whole))
    whole.dropout = layered.dropout = 0.5  # as -dropout_steps does
    inputs, start = torch.randn(3, 6, 5), None
    if encoder:
        inputs = pack_padded_sequence(inputs, [2, 6, 4], batch_first=True, enforce_sorted=False)
    else:
        start = torch.randn(3, 6, 4) if kind is nn.GRU else (*torch.randn(2, 3, 6, 4),)
    with torch.backends.mkldnn.flags(enabled=False):
        torch.testing.assert_close(results(layered, inputs, start), results(whole, inputs, start))
    assert layered.state_dict().keys() == whole.state_dict().keys()
