"""The GPU's code: on a real device if there is one, and else on the stand-in."""

import copy
import math
import re
from argparse import Namespace
from collections import Counter
from unittest.mock import patch

import pytest
import torch
from onmt.encoders import TransformerEncoder
from onmt.modules import Embeddings

from onmt_lmm import api
from onmt_lmm.bench import stand_in
from onmt_lmm.bench.operators import count_operators
from onmt_lmm.data.transfer import uploaded
from onmt_lmm.hosts.opennmt.model.encoder import streamline
from onmt_lmm.hosts.opennmt.model.word_loss import WordLoss
from tests import toy
from tests.unit.tiny import TEXTS, VARIANTS, Tiny, sources

RUNS = [
    ("lmm", "fp32"),
    ("lmm", "fp16"),
    ("hierarchical -src_units trigram -src_compose word", "fp16"),
    ("stacked_gru", "fp16"),
    ("stacked_gru -tgt_units char", "fp32"),
]
each_precision = pytest.mark.parametrize("precision", ["fp32", "fp16"])


def faults():
    on_gpu = torch.ones(2, device="cuda")
    with pytest.raises(RuntimeError, match="two devices"):
        on_gpu + torch.ones(2)
    with pytest.raises(TypeError, match="cuda"):
        on_gpu.numpy()
    with torch.autocast("cuda"):
        assert (on_gpu[None] @ on_gpu[:, None]).dtype == torch.half
    stand_in.waits.clear()
    on_gpu[torch.tensor([0])], torch.tensor([1], device="cuda"), on_gpu.tolist()
    torch.ones(2).to("cuda", non_blocking=True)  # It is not pinned.
    return stand_in.waits


def test_the_stand_in_refuses_and_counts_what_a_gpu_would(on_stand_in):
    assert on_stand_in(faults) == {("upload", ""): 3, ("read", ""): 1}


def captured(work, pool=None):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin(pool)
        try:
            return graph, work()
        finally:
            graph.capture_end()


def replays():
    given, total, factor = torch.ones(3, device="cuda"), torch.zeros((), device="cuda"), [2]
    graph, (doubled, noise, _) = captured(
        lambda: (given * factor[0], torch.rand_like(given), total.add_(given[1:].sum()))
    )
    assert total.item() == 0  # A capture runs nothing.
    given.fill_(5)
    factor[0] = 3
    with count_operators("cuda") as counts:
        graph.replay()
    # A real device also sets the seed and the offset of its random numbers.
    assert (counts.launches, counts.waits) in [(1, 0), (3, 0)]
    first = noise.tolist()
    graph.replay()
    assert doubled.tolist() == [10, 10, 10] and total.item() == 20 and noise.tolist() != first


def test_a_graph_replays_its_own_numbers_on_new_values(on_cuda):
    on_cuda(replays)


def faults_of_graphs():
    given, index = torch.ones(3, device="cuda"), torch.arange(2, device="cuda")
    for fault in (
        lambda: given.sum().item(),
        lambda: given[given > 0],
        lambda: torch.tensor([1], device="cuda"),
        lambda: given.__setitem__(index, 0),
        lambda: given.masked_fill(given > 0, given[0]),
        torch.cuda.synchronize,
    ):
        with pytest.raises(RuntimeError, match="capturing"):
            captured(fault)
    with pytest.raises(RuntimeError, match="non-default stream"):
        torch.cuda.CUDAGraph().capture_begin()
    pool = torch.cuda.graph_pool_handle()
    (first, _), (second, found) = (captured(given.neg, pool) for _ in range(2))
    assert found.isnan().all()
    second.replay()
    assert found.tolist() == [-1, -1, -1]
    first.replay()
    assert found.isnan().all()
    given = given + 1
    with pytest.raises(RuntimeError, match="stale address"):
        first.replay()


def test_the_stand_in_refuses_what_a_capture_would(on_stand_in):
    on_stand_in(faults_of_graphs)


def round_trip():
    given = [torch.tensor([True, False, True]), torch.arange(6).view(2, 3).T, torch.randn(0, 2)]
    with count_operators("cuda") as counts:
        there = uploaded(given, torch.device("cuda"))
        assert counts.waits == 0 and all(tensor.is_cuda for tensor in there)
        back = [tensor.cpu() for tensor in there]
        assert counts.waits == 3
        given[1].cuda(), there[1][torch.tensor([0])], torch.tensor([1], device="cuda")
        given[1].tolist()
    assert counts.waits == 6
    assert [each.dtype for each in there] == [each.dtype for each in given]
    assert [each.tolist() for each in back] == [each.tolist() for each in given]


def test_tensors_travel_together_and_bench_counts_each_wait(on_cuda):
    on_cuda(round_trip)


def compare_gradients(variant):
    torch.manual_seed(0)
    model, (memory, lengths) = Tiny(variant), sources()
    on_gpu = copy.deepcopy(model).cuda()
    losses = model.loss(memory, lengths, TEXTS), on_gpu.loss(memory.cuda(), lengths.cuda(), TEXTS)
    found = []
    for each, loss in zip((model, on_gpu), losses):
        loss.total.backward()
        found.append([loss.total.cpu(), *(p.grad.cpu() for p in each.parameters())])
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("variant", VARIANTS)
def test_loss_and_gradients_equal_the_cpus(on_cuda, variant):
    on_cuda(compare_gradients, variant)


def encode_both_ways():
    embeddings = Embeddings(8, 9, word_padding_idx=1, position_encoding=True)
    hosts = TransformerEncoder(2, 8, 2, 16, 0.0, 0.0, embeddings, 0, 0, add_qkvbias=True)
    for weight in hosts.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    ours, tokens, lengths = (
        copy.deepcopy(hosts),
        torch.randint(9, (3, 7, 1)),
        torch.tensor([5, 1, 3]),
    )
    streamline(ours, Namespace())
    found = ours.cuda()(tokens.cuda(), lengths.cuda())[0]
    torch.testing.assert_close(
        found[:, :5].cpu(), hosts(tokens[:, :5], lengths)[0], atol=1e-4, rtol=1e-4
    )


def test_our_transformer_encoder_equals_the_hosts_on_a_wider_batch(on_cuda):
    on_cuda(encode_both_ways)


def perplexity(config, folder, arguments, steps):
    folder.mkdir()
    with toy.fixed_noise(), toy.low_loss_scale():
        log = toy.train(config, folder, *arguments.split(), train_steps=steps, valid_steps=steps)
    return float(re.search(r"Validation perplexity: (.*)", log)[1])


@pytest.mark.parametrize(("system", "precision"), RUNS)
def test_a_gpu_learns_as_the_cpu_does(on_cuda, bpe, tmp_path, system, precision):
    config, arguments = {**bpe, "batch_size": 8}, f"-decoder_type {system}"
    first = perplexity(config, tmp_path / "first", arguments, 1)
    # A device draws other initial values, so both go on from the same weights.
    arguments += f" -train_from {tmp_path}/first/model_step_1.pt -reset_optim all"
    expected = perplexity(config, tmp_path / "cpu", arguments, 12)
    arguments += f" -gpu_ranks 0 -model_dtype {precision}"
    found = on_cuda(perplexity, config, tmp_path / "gpu", arguments, 12)
    progress = math.log(first / found) / math.log(first / expected)
    assert expected < 0.7 * first
    assert progress == pytest.approx(1, abs=0.05 if precision == "fp32" else 0.15)
    model = api.load(tmp_path / "gpu/model_step_12.pt", "cpu")
    assert len(model.translate([toy.DEV[0][0]], max_length=3)) == 1


def waits_of_a_step(config, folder, arguments):
    """By their kind and by the package that caused them, from the lengths of two runs."""
    found = Counter()
    for steps, sign in ((3, 1), (2, -1)):
        (folder / str(steps)).mkdir(parents=True)
        stand_in.waits.clear()
        toy.train(config, folder / str(steps), *arguments.split(), gpu_ranks=[0], train_steps=steps)
        for (kind, place), times in stand_in.waits.items():
            found[kind, place.partition(".")[0]] += sign * times
    return +found


@each_precision
def test_a_training_step_waits_once(on_stand_in, bpe, tmp_path, precision):
    """That is to learn whether its gradient is finite. In float16 the device alone sees to that."""
    arguments = f"-decoder_type lmm -model_dtype {precision} -cuda_graphs false"
    waits = on_stand_in(waits_of_a_step, bpe, tmp_path, arguments)
    ours = {kind: times for (kind, package), times in waits.items() if package == "onmt_lmm"}
    assert ours == ({"read": 1} if precision == "fp32" else {})


def test_our_subword_baseline_waits_no_more_often_than_stock(on_stand_in, bpe, tmp_path):
    ours, stock = (
        on_stand_in(waits_of_a_step, bpe, tmp_path / name, f"-decoder_type {name}")
        for name in ("stacked_gru", "rnn")
    )
    assert 0 < sum(ours.values()) <= sum(stock.values())


def precisions_seen(config, folder):
    seen, products, call = set(), torch.backends.cuda.matmul, WordLoss.__call__

    def noting(self, *arguments):
        seen.add((self.model.training, products.allow_tf32))
        return call(self, *arguments)

    with patch.object(WordLoss, "__call__", noting):
        torch.backends.cudnn.allow_tf32 = True
        try:
            toy.train(config, folder, "-decoder_type", "lmm", gpu_ranks=[0], valid_steps=2)
        finally:
            torch.backends.cudnn.allow_tf32 = False
    return seen, products.allow_tf32


def test_only_a_training_step_multiplies_in_tf32(on_cuda, bpe, tmp_path):
    assert on_cuda(precisions_seen, bpe, tmp_path) == ({(True, True), (False, False)}, False)
