"""The default's features: a mixture of HardKumas, and words with two analyses."""

import math

import pytest
import torch

from onmt_lmm.data.layout import Targets
from onmt_lmm.model.hard_kuma import HardKuma
from onmt_lmm.model.latents import LatentOptions, Used
from onmt_lmm.model.loss import best_patterns, loss, sentence_log_probs
from onmt_lmm.model.shape import Objective
from tests.unit.tiny import HIDDEN, PATTERNS, TEXTS, Tiny, sources, spelt


def components(latents):
    return HardKuma(*latents.shapes().unbind(1))


def test_training_samples_from_the_component_of_the_words_class():
    latents, count = Tiny().train().decoder.latents, 20_000
    sample = latents.draw(torch.randn(1, HIDDEN), LatentOptions(sample=True))
    rows = torch.zeros(count, dtype=torch.long)
    spelled = []
    latents.register_forward_pre_hook(lambda _, given: spelled.append(given[1]))
    latents.spelled(sample, rows, rows), latents.spelled(sample, rows, rows + 1)
    (of_stems, features), outcomes = spelled, components(latents).outcomes
    assert not of_stems.any()
    for value, expected in enumerate((outcomes.zero, outcomes.one)):
        found = (features == value).float().mean(0)
        torch.testing.assert_close(found, expected[1], atol=0.02, rtol=0)


def test_the_likelihood_alone_trains_the_components():
    model = Tiny()
    decoded, targets = model(*sources(), TEXTS, sample=True)
    decoded.log_probs.gather(1, targets.outputs[:, None]).sum().backward()
    assert model.decoder.latents.moves.grad[1:].all()


def test_the_penalty_is_the_expected_number_of_continuous_features():
    model, batch = Tiny(), (*sources(), TEXTS)
    between = components(model.decoder.latents).outcomes.between.sum(1)
    expected = sum(between[each] for each in model(*batch)[1].patterns if each)
    totals = [model.loss(*batch, objective=Objective(rho=rho)).total for rho in (0.4, 0)]
    torch.testing.assert_close(totals[0] - totals[1], 0.4 * expected)


def settled(term, latents):
    """The patterns after training on one term of the loss."""
    optimiser = torch.optim.Adam([latents.moves], 0.02)
    used = Used(torch.arange(3), torch.ones(3), torch.ones(1))
    latents.train()
    for _ in range(50):
        optimiser.zero_grad()
        sample = latents.draw(torch.randn(1, HIDDEN), LatentOptions())
        latents.loss_terms(sample, used, Objective(rho=0.4), 1)[term].backward()
        optimiser.step()
    return latents.eval().patterns


def test_features_start_continuous_and_the_penalty_makes_them_binary():
    latents = Tiny().decoder.latents
    assert ((latents.patterns[1:] > 0) & (latents.patterns[1:] < 1)).all()
    assert settled("penalty", latents).tolist() == PATTERNS


def test_components_that_lie_together_are_pushed_apart():
    latents = Tiny().decoder.latents
    latents.start[2] = latents.start[1] + 0.05
    before = torch.dist(*latents.eval().patterns[1:])
    assert torch.dist(*settled("confusion", latents)[1:]) > 0.5 > 5 * before


@pytest.mark.parametrize("variant", ["lmm", "fixed bits"])
@pytest.mark.parametrize("own, rival", [(1, 2), (2, 1)])
def test_training_sums_two_analyses_and_scoring_takes_the_likelier(variant, own, rival):
    model, source, (word,) = Tiny(variant), sources([4]), spelt("abc")

    def forced(pattern, **how):
        targets = Targets.of([spelt("c abc")], lambda each: pattern * (each == word), **how)
        return model.force(*source, targets), targets

    alone = {each: sentence_log_probs(*forced(each))[0] for each in (own, rival)}
    both = forced(own, rival={word: (rival, math.log(0.5))}.get)
    torch.testing.assert_close(sentence_log_probs(*both)[0], max(alone.values()))
    assert best_patterns(*both).tolist() == [0, max(alone, key=alone.get), 0]
    if variant == "fixed bits":  # which adds no other term
        expected = -(alone[own].exp() + 0.5 * alone[rival].exp()).log()
        torch.testing.assert_close(loss(*both, model.decoder, Objective(), 1).total, expected)
