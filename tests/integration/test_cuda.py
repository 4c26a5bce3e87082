"""The GPU's code: on a real device if there is one, and else on the stand-in."""

import copy
from collections import Counter

import pytest
import torch

from onmt_lmm.bench.operators import count_operators
from onmt_lmm.data.transfer import downloaded, uploaded
from tests import stand_in, toy
from tests.unit.tiny import TEXTS, VARIANTS, Tiny, sources

REAL = torch.cuda.is_available()
SOURCES, TARGETS = map(list, zip(*toy.DEV))
SYSTEMS = [
    "lmm",
    "hierarchical -src_units trigram -src_compose word",
    "stacked_gru",
    "stacked_gru -tgt_units char",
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
    assert (counts.launches, counts.waits) == (1, 0)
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
        back = downloaded(*there)
        assert counts.waits == 1
        given[1].cuda(), there[1][torch.tensor([0])], torch.tensor([1], device="cuda")
        given[1].tolist()
    assert counts.waits == 4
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


def train_and_translate(config, folder, arguments, precision, steps):
    options = f"{arguments} -gpu_ranks 0 -model_dtype {precision} -best_checkpoint chrf"
    toy.train(config, folder, *options.split(), train_steps=steps, linear_decay=0.3)
    for where in ("-gpu -1", f"-gpu 0 -precision {precision}"):
        output = toy.translate(folder / "model_best.pt", folder, SOURCES, *where.split())
        assert sum(map(str.__eq__, output, TARGETS)) >= 17


@each_precision
@pytest.mark.parametrize("system", SYSTEMS)
def test_training_and_translation(on_cuda, bpe, trained, tmp_path, system, precision):
    """The stand-in is slow, so there a model that has learnt takes a few more steps."""
    arguments = f"-decoder_type {system}"
    if not REAL:
        arguments += f" -train_from {trained(arguments)} -reset_optim all -learning_rate 0.0001"
    on_cuda(train_and_translate, bpe, tmp_path, arguments, precision, 400 if REAL else 4)


def our_waits(work):
    stand_in.waits.clear()
    work()
    ours = Counter()
    for (kind, place), times in stand_in.waits.items():
        ours[kind] += times * place.startswith("onmt_lmm")
    return ours


def waits_in_three_steps(config, folder, precision):
    def train(steps):
        options = f"-decoder_type lmm -gpu_ranks 0 -model_dtype {precision} -train_steps {steps}"
        (folder / str(steps)).mkdir()
        return our_waits(lambda: toy.train(config, folder / str(steps), *options.split()))

    return train(4) - train(1)


@each_precision
def test_a_training_step_waits_once(on_stand_in, bpe, tmp_path, precision):
    """That is to learn whether its gradient is finite, which in float16 the loss scaler asks."""
    waits = on_stand_in(waits_in_three_steps, bpe, tmp_path, precision)
    assert waits == ({"read": 3} if precision == "fp32" else {})
