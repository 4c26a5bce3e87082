"""The GRUs equal torch's, and the hand-written gradient gives way when a layer is replaced."""

from unittest.mock import patch

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence

from onmt_lmm.data.layout import Packing
from onmt_lmm.model.backbones.attentional_gru import AttentionalGRU
from onmt_lmm.model.recurrent.gru import GRU
from onmt_lmm.model.shape import DecoderShape
from tests.unit.tiny import HIDDEN, TEXTS, Tiny, sources


def gradients(value, parameters):
    return torch.autograd.grad(value, [*parameters], retain_graph=True, materialize_grads=True)


def test_packed_gru_equals_torchs_in_values_and_gradients():
    plain, ours = nn.GRU(3, 5).double(), GRU(5).double()
    ours.recurrent.weight, ours.recurrent.bias = plain.weight_hh_l0, plain.bias_hh_l0
    packed = pack_sequence([torch.randn(n, 3, dtype=torch.double) for n in (6, 4, 4, 1)])
    first = torch.randn(4, 5, dtype=torch.double, requires_grad=True)
    gates = packed.data @ plain.weight_ih_l0.T + plain.bias_ih_l0
    found = ours(packed.batch_sizes.tolist(), gates, first=first)
    expected = plain(packed, first[None])[0].data
    weights, inputs = torch.randn_like(found), [first, *plain.parameters()]
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(ours.step(gates[:4], first), expected[:4])
    torch.testing.assert_close(*(gradients((x * weights).sum(), inputs) for x in (found, expected)))


def test_a_step_with_no_gradient_equals_one_with():
    gru, gates, hidden = GRU(5), torch.randn(6, 15), torch.randn(6, 5)
    expected = gru.step(gates, hidden)
    with torch.no_grad():
        torch.testing.assert_close(gru.step(gates, hidden), expected)


@pytest.mark.parametrize("lengths", [(5, 3, 3, 1), (1, 1, 1, 1)])
def test_the_attention_loop_equals_its_plain_twin_under_the_same_dropout(lengths):
    rnn = AttentionalGRU(DecoderShape(9, HIDDEN, HIDDEN, 0.0)).double()
    for parameter in rnn.parameters():
        nn.init.normal_(parameter, std=0.5)
    kept = 2 * (torch.rand(HIDDEN) < 0.5).double()
    rnn.dropout.forward = lambda vectors: vectors * kept
    packing, (memory, source_lengths) = Packing.of([range(n) for n in lengths]), sources()
    words = torch.randn(sum(lengths), HIDDEN, dtype=torch.double, requires_grad=True)
    memory = memory.double().requires_grad_()
    source = rnn.read(memory, source_lengths)
    found = torch.cat(rnn._by_hand(rnn.project(words), source, packing)[:2])
    expected = torch.cat(rnn.unrolled(rnn.step, rnn.project(words), source, packing)[:2])
    weights, inputs = torch.randn_like(found), [words, memory, *rnn.parameters()]
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(gradients((x * weights).sum(), inputs) for x in (found, expected)))


def test_our_own_layers_pass_the_probe_which_draws_no_random_number():
    rnn, before = Tiny().train().decoder.rnn, torch.get_rng_state()
    assert rnn.may_go_fast()
    assert torch.equal(torch.get_rng_state(), before)


class Adapted(nn.Linear):
    """It starts with the values of a plain layer, but has one more weight to learn."""

    def __init__(self, like):
        super().__init__(like.in_features, like.out_features, like.bias is not None)
        self.gain = nn.Parameter(torch.zeros(()))

    def forward(self, vectors):
        return super().forward(vectors) * (1 + self.gain)


class Detaching(nn.Linear):
    """Its values are a plain layer's, and its gradient is not."""

    def __init__(self, like):
        super().__init__(like.in_features, like.out_features, like.bias is not None)

    def forward(self, vectors):
        return super().forward(vectors.detach())


@pytest.mark.parametrize("place", ["rnn.feed", "rnn.merge.linear", "rnn.gru.recurrent"])
@pytest.mark.parametrize("other", [lambda old: nn.Sequential(old, nn.Tanh()), Adapted, Detaching])
def test_training_calls_a_layer_that_is_replaced(place, other):
    model, batch, (owner, name) = Tiny(), sources(), place.rsplit(".", 1)
    model.loss(*batch, TEXTS)
    setattr(model.decoder.get_submodule(owner), name, other(model.decoder.get_submodule(place)))
    found = model.loss(*batch, TEXTS).total
    with patch.object(AttentionalGRU, "may_go_fast", return_value=False):
        expected = model.loss(*batch, TEXTS).total
    both = ((total, *gradients(total, model.parameters())) for total in (found, expected))
    torch.testing.assert_close(*both, atol=1e-4, rtol=1e-4)
