import itertools

import numpy as np
import pytest
import torch

from onmt_lmm.model.hard_kuma import HardKuma

SHAPES = [(0.5, 0.5), (0.2, 0.9), (1.0, 1.0), (2.0, 5.0), (3.0, 0.3), (0.1, 0.1)]


def kuma(a, b, dtype=torch.float64):
    return HardKuma(torch.tensor(a, dtype=dtype), torch.tensor(b, dtype=dtype))


def integral(function, low, high):
    """Tanh-sinh quadrature, which copes with a pole at either end. It passes x and 1 − x."""
    t, step = np.linspace(-5.5, 5.5, 4001, retstep=True)
    up, down = (1 / (1 + np.exp(sign * np.pi * np.sinh(t))) for sign in (-1, 1))
    values = function(low + (high - low) * up, 1 - high + (high - low) * down)
    return float((values * np.pi * np.cosh(t) * up * down).sum() * step * (high - low))


def density(a, b):
    def at(x, rest):
        log_x = np.where(x < 0.5, np.log(x), np.log1p(-np.minimum(rest, 0.5)))
        return a * b * x ** (a - 1) * (-np.expm1(a * log_x)) ** (b - 1)

    return at


@pytest.mark.parametrize(("a", "b"), SHAPES)
def test_probabilities_equal_quadrature(a, b):
    spans = [(0, 1 / 12), (11 / 12, 1), (1 / 12, 11 / 12)]
    expected = [integral(density(a, b), *span) for span in spans]
    assert [p.item() for p in kuma(a, b).outcomes] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(("a", "b"), SHAPES)
def test_probabilities_equal_sample_frequencies(a, b):
    distribution = kuma(a, b, torch.float32)
    x = distribution.sample((200_000,))
    seen = [kind.float().mean().item() for kind in (x == 0, x == 1, (x > 0) & (x < 1))]
    assert seen == pytest.approx([p.item() for p in distribution.outcomes], abs=0.005)


@pytest.mark.parametrize(("a", "b"), SHAPES)
def test_log_prob_is_mass_at_the_ends_and_density_between(a, b):
    distribution = kuma(a, b)
    grid = (torch.arange(20_000, dtype=torch.float64) + 0.5) / 20_000
    ends = distribution.log_prob(torch.tensor([0.0, 1.0])).exp().tolist()
    found = [*ends, distribution.log_prob(grid).exp().mean().item()]
    assert found == pytest.approx([p.item() for p in distribution.outcomes], abs=1e-6)


@pytest.mark.parametrize(("a", "b"), SHAPES)
def test_cdf_equals_quadrature(a, b):
    expected = [integral(density(a, b), 0, c) for c in (1 / 12, 6 / 12, 1)]
    assert kuma(a, b).cdf(torch.tensor([0, 0.5, 1])).tolist() == pytest.approx(expected, abs=1e-6)


def test_mode_is_the_likeliest_end_or_the_kumaraswamy_mean():
    mean = integral(lambda x, rest: x * density(2.0, 5.0)(x, rest), 0, 1)
    assert kuma([0.1, 3.0, 2.0], [2.0, 0.1, 5.0]).mode.tolist() == [0, 1, pytest.approx(mean)]


def test_gradients_equal_finite_differences():
    a, b = torch.tensor(SHAPES, dtype=torch.float64).T.clone().requires_grad_()
    noise = torch.full_like(a, 0.45)
    assert torch.autograd.gradcheck(
        lambda a, b: (*HardKuma(a, b).outcomes, HardKuma(a, b).icdf(noise)), (a, b)
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_extreme_shapes_stay_finite(dtype):
    extremes = [0, 1e-7, 1e-4, 2e-4, 1e-2, 1, 100, 9e3, 6e4]
    a, b = torch.tensor(list(itertools.product(extremes, repeat=2)), dtype=dtype).T
    a, b = a.clone().requires_grad_(), b.clone().requires_grad_()
    distribution = HardKuma(a, b)
    torch.testing.assert_close(sum(distribution.outcomes), torch.ones(len(a)))
    at_noise = (distribution.icdf(torch.tensor(u)) for u in (0.0, 1e-3, 0.5, 0.999, 1.0))
    for value in (*distribution.outcomes, distribution.mode, distribution.rsample(), *at_noise):
        assert ((value >= 0) & (value <= 1)).all()
        for gradient in torch.autograd.grad(value.sum(), (a, b), retain_graph=True):
            assert gradient.isfinite().all()
