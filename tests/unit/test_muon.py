"""Muon, against its definition."""

import copy
import multiprocessing
import socket
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta

import pytest
import torch
from torch import nn

from onmt_lmm.bench.operators import count_operators
from onmt_lmm.training import muon
from onmt_lmm.training.muon import Muon, hidden_matrices, orthogonalise

SHAPES = [(96, 48), (96, 48), (48, 96), (48, 48), (33, 48), (48, 32), (40, 120)]
each_type = pytest.mark.parametrize("kind", [torch.float32, torch.bfloat16])


def with_singular_values(shape, values):
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    return left * values @ right, left @ right


@each_type
@pytest.mark.parametrize("shape", [(48, 48), (48, 200), (200, 48)])
@pytest.mark.parametrize("size", [1e-4, 1e4])
def test_it_keeps_the_singular_vectors_and_brings_their_values_near_one(kind, shape, size):
    matrix, polar = with_singular_values(shape, size * torch.logspace(0, -2, 48))
    found = orthogonalise(matrix[None].to(kind))[0].float()
    assert torch.linalg.matrix_norm(found - polar, 2) < (0.16 if kind == torch.float32 else 0.3)


@each_type
@pytest.mark.parametrize("size", [0, 1e-30, 1e-12, 1e-10, 1e-8, 1])
def test_no_matrix_of_rank_one_makes_it_diverge(kind, size):
    """Such a matrix has its one singular value at the very end of the polynomials' range."""
    matrices = size * torch.randn(50, 64, 1) * torch.randn(50, 1, 64)
    assert torch.linalg.matrix_norm(orthogonalise(matrices.to(kind)).float(), 2).max() < 1.3


def test_the_hidden_matrices_are_neither_tables_nor_the_output_nor_narrow():
    layers = [nn.Embedding(50, 40), nn.GRU(40, 32), nn.Linear(32, 8), nn.Linear(32, 50)]
    found = hidden_matrices(nn.Sequential(*layers), layers[-1])
    assert [*map(id, found)] == [id(layers[1].weight_ih_l0), id(layers[1].weight_hh_l0)]


def new_weights(device="cpu", shapes=SHAPES):
    torch.manual_seed(0)
    weights = [torch.randn(shape).to(device).requires_grad_() for shape in [*shapes, (7,), (9, 40)]]
    return weights, Muon(weights, weights[:-2], 0.01, (0.8, 0.9))


def give_gradients(weights, step, factor=1):
    torch.manual_seed(step)
    for weight in weights:
        weight.grad = (factor * torch.randn(weight.shape)).to(weight.device)


def by_the_definition(steps):
    weights, _ = new_weights()
    adam, momenta = torch.optim.Adam(weights[-2:], 0.01, (0.8, 0.9)), [0] * len(SHAPES)
    for step in steps:
        give_gradients(weights, step)
        adam.step()
        for number, matrix in enumerate(weights[:-2]):
            momenta[number] = 0.95 * momenta[number] + matrix.grad
            direction = orthogonalise((matrix.grad + 0.95 * momenta[number])[None])[0]
            matrix.data -= 0.015 * (0.2 * max(matrix.shape) ** 0.5 * direction + 0.1 * matrix.data)
    return weights


def test_its_steps_are_those_of_the_definition(monkeypatch):
    monkeypatch.setattr(muon, "product_type", lambda _: torch.float32)
    weights, optimiser = new_weights()
    for step in range(3):
        give_gradients(weights, step)
        optimiser.step()
    torch.testing.assert_close(weights, by_the_definition(range(3)), atol=1e-5, rtol=0)


def test_a_weight_with_no_gradient_stays_and_a_copy_of_the_state_goes_on_alike():
    (weights, optimiser), (others, resumed) = new_weights(), new_weights()
    give_gradients(weights[1:-1], 0)
    optimiser.step()
    assert [*map(torch.equal, weights, others)] == [True, *[False] * 7, True]
    resumed.load_state_dict(copy.deepcopy(optimiser.state_dict()))
    for weight, other in zip(weights, others):
        other.data.copy_(weight)
    for own, each in ((weights, optimiser), (others, resumed)):
        give_gradients(own, 1)
        each.step()
    assert all(map(torch.equal, weights, others))


def step_as_rank(rank, meeting):
    muon.product_type = lambda _: (torch.float32, torch.bfloat16)[rank]
    torch.distributed.init_process_group("gloo", meeting.as_uri(), timedelta(seconds=120), 2, rank)
    weights, optimiser = new_weights()
    give_gradients(weights, 0)
    optimiser.step()
    torch.distributed.barrier()  # Destroying the group right after a broadcast can hang.
    return [weight.tolist() for weight in weights]


def assert_near_the_definition(found, steps):
    for weight, start, expected in zip(found, new_weights()[0], by_the_definition(steps)):
        assert (weight - expected).norm() < 0.05 * (start - expected).norm()


def test_ranks_that_round_differently_take_the_very_same_step(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        first, second = pool.map(step_as_rank, (0, 1), [tmp_path / "meeting"] * 2)
    assert first == second
    assert_near_the_definition(map(torch.tensor, first), [0])


def scaled_steps(unscale):
    """The second of four steps overflows. Returns the weights, and the last step's waits."""
    (weights, optimiser), scaler = new_weights("cuda"), torch.cuda.amp.GradScaler()
    scaler.scale(torch.ones((), device="cuda"))
    for step in range(4):
        give_gradients(weights, step, scaler.get_scale())
        if step == 1:
            weights[0].grad[0].fill_(torch.inf), weights[1].grad[0].fill_(torch.nan)
        with count_operators("cuda") as counts:
            if unscale:
                scaler.unscale_(optimiser)
            scaler.step(optimiser)
            scaler.update()
    return [weight.detach().cpu() for weight in weights], counts.waits


@pytest.mark.parametrize("unscale", [False, True])
def test_on_a_gpu_it_pads_its_batches_and_skips_an_overflow_with_no_wait(on_cuda, unscale):
    found, waits = on_cuda(scaled_steps, unscale)
    assert waits == 0
    assert_near_the_definition(found, [0, 2, 3])


def launches(shapes):
    weights, optimiser = new_weights("cuda", shapes)
    for step in range(2):
        give_gradients(weights, step)
        with count_operators("cuda") as counts:
            optimiser.step()
    return counts.launches


def test_on_a_gpu_more_matrices_and_more_small_shapes_need_no_more_launches(on_cuda):
    many = [(96, 48)] * 20 + [(rows, 48) for rows in range(32, 60)]
    assert on_cuda(launches, many) == on_cuda(launches, [(96, 48)]) < 40
