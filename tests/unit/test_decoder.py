import gc
import pickle

import pytest
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import softplus

from onmt_lmm.data.layout import FIRST_WORD, LAST_WORD, Packing, Targets, WordList, beginnings
from onmt_lmm.model.attention import CrossAttention, Source
from onmt_lmm.model.characters.composer import Composer
from onmt_lmm.model.feature_use import FeatureUse
from onmt_lmm.model.hard_kuma import HardKuma
from onmt_lmm.model.latents import LatentOptions, LatentSample, Used
from onmt_lmm.model.loss import sentence_log_probs
from onmt_lmm.model.shape import DecoderShape, Objective
from onmt_lmm.model.shortcut import LexicalShortcut
from onmt_lmm.model.stacked_gru import StackedGRU
from onmt_lmm.model.state import select_rows
from onmt_lmm.text.inventory import START
from tests.unit.tiny import HIDDEN, INVENTORY, PATTERNS, TEXTS, VARIANTS, Tiny, sources, spelt

each_variant = pytest.mark.parametrize("variant", VARIANTS)
with_kuma = pytest.mark.parametrize("variant", ["kuma", "paper"])


def gradients(value, parameters):
    parameters = list(parameters)
    found = torch.autograd.grad(value, parameters, allow_unused=True, retain_graph=True)
    return [torch.zeros_like(p) if g is None else g for p, g in zip(parameters, found)]


def test_composer_is_a_bidirectional_gru_over_each_word_alone():
    composer, table, plain = Composer(3, 8), torch.randn(9, 3), nn.GRU(3, 4, bidirectional=True)
    table.requires_grad_()
    for suffix, direction in (("", composer.rightward), ("_reverse", composer.leftward)):
        for part, linear in (("ih", direction.input), ("hh", direction.gru.recurrent)):
            for kind in ("weight", "bias"):
                getattr(plain, f"{kind}_{part}_l0{suffix}").data = getattr(linear, kind).data
    words = [(1, 2), (3, 4, 5, 2), (8,), (2, 1), (1,), (1, 2, 5, 2), (3, 2, 5), (1, 2)]
    expected = [composer.output(plain(table[list(word)])[1].flatten()) for word in words]
    expected, listed, weights = torch.stack(expected), WordList.of(words), torch.randn(8, 3)
    found = composer(table[listed.units], listed)
    assert listed.forward.sizes == [4, 4, 3, 2]
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        gradients((found * weights).sum(), [table, *composer.rightward.gru.parameters()]),
        gradients((expected * weights).sum(), [table, plain.weight_hh_l0, plain.bias_hh_l0]),
    )


@pytest.mark.parametrize("norm", [True, False])
def test_the_packed_stacked_gru_equals_its_single_steps(norm):
    model = StackedGRU(DecoderShape(9, 6, HIDDEN, 0.0, norm))
    source, sentences = model.rnn.read(*sources()), [torch.randn(n, 6) for n in (2, 5, 1, 3)]
    expected = []
    for i, sentence in enumerate(sentences):
        own = select_rows(source, torch.tensor([i]))
        state = model.start(own)
        for token in sentence:
            output, _, state = model.step(token[None], state, own)
            expected.append(output[0])
    packing = Packing.of(sentences)
    found = model(torch.cat(sentences)[packing.source], source, packing)
    expected, weights = torch.stack(expected)[packing.source], torch.randn_like(found)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(gradients((x * weights).sum(), model.parameters()) for x in (found, expected)),
        atol=1e-4,
        rtol=1e-4,
    )


def paper_log_prob(model, memory, text):
    """Figure 1 and Algorithm 1, one sentence and one character at a time."""
    decoder, total = model.decoder, 0
    rnn, latents, speller = decoder.rnn, decoder.latents, decoder.speller
    h, fed = torch.tanh(rnn.first(memory.mean(0))), torch.zeros(HIDDEN)
    for previous, word in zip([FIRST_WORD, *spelt(text)], [*spelt(text), LAST_WORD]):
        composed = decoder.compose(WordList.of([previous]), beginnings([previous]))[0]
        h = rnn.gru.step(rnn.input(composed) + rnn.feed(fed), h)
        z = latents.location(h)
        f = HardKuma(*(softplus(mlp(torch.cat([z, h]))) for mlp in (latents.a, latents.b))).mode
        t = latents.word(torch.cat([z, f]))
        c = (rnn.key(memory) @ t).softmax(0) @ memory
        state = fed = torch.tanh(rnn.merge.linear(torch.cat([t, c])))
        for before, symbol in zip((START, *word), word):
            state = speller.gru.step(speller.input(decoder.characters.weight[before]), state)
            total = total + model.generator(state).log_softmax(0)[symbol]
    return total


def test_the_paper_preset_equals_the_papers_algorithm():
    model, (memory, lengths) = Tiny("paper"), sources()
    found = sentence_log_probs(*model(memory, lengths, TEXTS))
    expected = torch.stack(
        [paper_log_prob(model, m[:n], text) for m, n, text in zip(memory, lengths, TEXTS)]
    )
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(gradients(x.sum(), model.parameters()) for x in (found, expected)))


@each_variant
def test_loss_and_gradients_ignore_padding_and_the_rest_of_the_batch(variant):
    model, (memory, lengths) = Tiny(variant), sources()
    inputs = [memory.requires_grad_(), *model.parameters()]
    together = model.loss(memory, lengths, TEXTS).total
    apart = sum(
        model.loss(memory[i : i + 1, :n], lengths[i : i + 1], [text]).total
        for i, (n, text) in enumerate(zip(lengths, TEXTS))
    )
    torch.testing.assert_close(together, apart)
    torch.testing.assert_close(
        gradients(together, inputs), gradients(apart, inputs), atol=1e-4, rtol=1e-4
    )


@each_variant
def test_every_parameter_learns(variant):
    model = Tiny(variant)
    found = gradients(model.loss(*sources(), TEXTS, sample=True).total, model.parameters())
    assert [name for (name, _), g in zip(model.named_parameters(), found) if not g.any()] == []


@with_kuma
def test_features_vary_and_the_likelihood_trains_them(variant):
    model = Tiny(variant)
    features = model.sample(*sources(), TEXTS, sample=True).features
    assert (features == 0).any() and (features == 1).any() and len(features.unique()) > 2
    nll = model.loss(*sources(), TEXTS, objective=Objective(), sample=True).total
    assert all(g.any() for g in gradients(nll, model.decoder.latents.a.parameters()))


@with_kuma
def test_the_penalty_is_eq_11_and_its_gradient_makes_features_binary(variant):
    model, batch = Tiny(variant), (*sources(), TEXTS)
    optimiser = torch.optim.Adam(model.parameters(), 0.05)

    def between():
        return model.sample(*batch).kuma.outcomes.between

    loss = model.loss(*batch, objective=Objective(rho=0.4))
    torch.testing.assert_close(loss.total - loss.nll, 0.4 * between().sum())
    assert between().shape == (sum(len(spelt(text)) + 1 for text in TEXTS), 4)
    assert between().mean() > 0.5
    for _ in range(20):
        optimiser.zero_grad()
        totals = [model.loss(*batch, objective=Objective(rho=rho)).total for rho in (1, 0)]
        (totals[0] - totals[1]).backward()
        optimiser.step()
    assert between().mean() < 0.05


def test_each_dimension_has_its_own_noise():
    sample = Tiny("kuma").decoder.latents.draw(
        torch.zeros(20_000, HIDDEN), LatentOptions(sample=True)
    )
    noise = (sample.lemma - sample.location) / sample.scale
    torch.testing.assert_close(noise.T.cov(), torch.eye(5), atol=0.05, rtol=0)
    torch.testing.assert_close(sample.features.T.corrcoef(), torch.eye(4), atol=0.05, rtol=0)


@with_kuma
def test_prediction_takes_the_lemmas_mean_and_draws_nothing(variant):
    model, batch = Tiny(variant), (*sources(), TEXTS)
    before = torch.get_rng_state()
    sample = model.sample(*batch)
    assert torch.equal(sample.lemma, sample.location)
    assert torch.equal(torch.get_rng_state(), before)


def smoothed(log_probs, targets, word):
    """A word's loss, with a smoothing of 0.1 shared among its symbols."""
    own, log_probs = targets.symbols.owner == word, log_probs[:, : len(INVENTORY)]
    share, gold = 0.1 / own.sum(), log_probs[own].gather(1, targets.outputs[own, None])
    return -(1 - share) * gold.sum() - share * log_probs[own].mean(1).sum()


def test_lemma_kl_and_label_smoothing_equal_their_definitions():
    model, batch = Tiny("kuma"), (*sources(), TEXTS)
    (log_probs, words), targets = model(*batch)
    sample = words.sample
    expected = kl_divergence(Normal(sample.location, sample.scale), Normal(0, 1)).sum(1)
    used = Used(None, None, torch.ones(len(sample.lemma)))
    terms = model.decoder.latents.loss_terms(sample, used, Objective(lemma_kl=0.5), 1)
    torch.testing.assert_close(terms["lemma_kl"], 0.5 * expected.sum())
    found = model.loss(*batch, objective=Objective(label_smoothing=0.1)).total
    words = targets.symbols.owner.unique()
    torch.testing.assert_close(found, sum(smoothed(log_probs, targets, word) for word in words))


def test_the_second_attention_equals_torchs():
    ours, plain = CrossAttention(HIDDEN, 3, 0.0), nn.MultiheadAttention(HIDDEN, 3, batch_first=True)
    plain.in_proj_weight.data = torch.cat([ours.query.weight, ours.memory.weight])
    plain.in_proj_bias.data[:HIDDEN] = ours.query.bias
    plain.out_proj.load_state_dict(ours.output.state_dict())
    (memory, lengths), queries = sources(), torch.randn(4, 3, HIDDEN)
    padding = torch.arange(5) >= lengths[:, None]
    expected, source = (
        plain(queries, memory, memory, padding)[0],
        Source(*[memory] * 2, padding[:, None]),
    )

    def packed(rows):
        return torch.cat([row[:n] for row, n in zip(rows, (1, 3, 2, 3))])[packing.source]

    packing = Packing.of([range(n) for n in (1, 3, 2, 3)])
    read = ours.read(select_rows(source, packing.order)), packing.grid
    found = ours(ours.scores(packed(queries), *read), *read)
    torch.testing.assert_close(found, packed(expected))


def test_the_lexical_shortcut_adds_each_tokens_own_embedding_to_its_position():
    shortcut, memory, embedded = LexicalShortcut(6, HIDDEN, 0.0), sources()[0], torch.randn(4, 5, 6)
    normed = [nn.functional.layer_norm(x, x.shape[-1:]) for x in (memory, embedded)]
    expected = normed[0] + normed[1] @ shortcut.linear.weight.T
    torch.testing.assert_close(shortcut(memory, embedded), expected)


def test_a_swap_is_spelled_in_its_hosts_place_and_is_no_part_of_the_likelihood():
    model, (memory, lengths) = Tiny("fixed bits"), sources([4])
    (host,), (other,) = spelt("ab"), spelt("abc")
    plain = model.loss(memory, lengths, ["c ab"])
    swapped = model.loss(memory, lengths, ["c ab"], swap={host: other}.get)
    torch.testing.assert_close(swapped[1:], plain[1:])
    (log_probs, _), targets = model(memory, lengths, ["c abc"])
    torch.testing.assert_close(swapped.total - plain.total, smoothed(log_probs, targets, 1))


def test_a_stemmed_sentence_follows_its_source_with_the_last_pattern_and_is_not_counted():
    model, (memory, lengths) = Tiny("fixed bits"), sources()

    def stemmed(words):
        return spelt("a b") if words == spelt(TEXTS[3]) else None

    plain, added = (
        model.loss(memory, lengths, TEXTS, objective=Objective(), **how)
        for how in ({}, {"stemmed": stemmed})
    )
    torch.testing.assert_close(added[1:3], plain[1:3])
    targets = Targets.of([spelt("a b")])
    decoded = model.force(memory[3:], lengths[3:], targets, features=torch.tensor(PATTERNS[-1]))
    (expected,) = sentence_log_probs(decoded, targets)
    torch.testing.assert_close(plain.total - added.total, expected, atol=1e-4, rtol=1e-4)


def test_fixed_bits_that_are_no_pattern_act_as_the_nearest():
    latents, lemma = Tiny("fixed bits").decoder.latents, torch.randn(1, 5).expand(3, -1)
    near = torch.tensor([[0, 0, 0, 1], [0.4, 1, 0.9, 0], [1, 1, 1, 1]])
    exact = latents(lemma, torch.tensor(PATTERNS))
    assert torch.equal(latents(lemma, near), exact) and len(exact.unique(dim=0)) == 3


def test_the_penalty_ramps_in():
    objective = Objective(rho=0.4, rho_start=100, rho_ramp=200)
    assert [objective.rho_at(step) for step in (1, 100, 200, 300, 999)] == [0, 0, 0.2, 0.4, 0.4]
    assert Objective(rho=0.4).rho_at(1) == 0.4


def test_feature_use_counts_outcomes_and_patterns():
    zero, one, between = (0.01, 5.0), (5.0, 0.01), (1.0, 1.0)
    shapes = torch.tensor([[zero, one], [zero, one], [zero, between], [zero, zero]]).mT
    use = FeatureUse()
    use.add(LatentSample(None, None, None, torch.full((4, 3), 0.5), shapes), torch.ones(4))
    expected = {"at_0": 5 / 8, "at_1": 2 / 8, "between": 1 / 8, "patterns": 3, "lemma_noise": 0.5}
    assert use.report() == {**expected, "penalty": pytest.approx(10 / 12 / 4, abs=0.01)}
    assert use.report() == {}


def test_a_layout_survives_a_trip_between_processes():
    targets = Targets.of([spelt(text) for text in TEXTS])
    copy = pickle.loads(pickle.dumps(targets))
    assert torch.equal(copy.distinct.forward.ends, targets.distinct.forward.ends)
    assert torch.equal(copy.outputs, targets.outputs)


@each_variant
def test_training_stays_on_its_inputs_device_and_never_reads_a_value(variant):
    """A meta tensor has no values to wait for, and does not mix with the CPU's."""
    model = Tiny(variant).to("meta")
    model.loss(*sources(device="meta"), TEXTS, sample=True).total.backward()
    assert {parameter.grad.device.type for parameter in model.parameters()} == {"meta"}


@each_variant
@pytest.mark.parametrize("precision", ["autocast", torch.bfloat16])
def test_low_precision_is_close_and_finite(variant, precision):
    """The CPU has no LayerNorm in float16: `test_cuda.py` covers that."""
    model, (memory, lengths) = Tiny(variant), sources()
    expected = model.loss(memory, lengths, TEXTS).total.item()
    if precision != "autocast":
        model, memory = model.to(precision), memory.to(precision)
    with torch.autocast("cpu", enabled=precision == "autocast"):
        found = model.loss(memory, lengths, TEXTS).total
        sampled = model.loss(memory, lengths, TEXTS, sample=True).total
    assert found.item() == pytest.approx(expected, rel=0.02)
    assert all(g.isfinite().all() for g in gradients(sampled, model.parameters()))


@pytest.mark.parametrize("variant", ["lmm", "paper"])
def test_the_backward_pass_frees_the_activations_though_the_loss_is_kept(variant):
    def activations():
        gc.collect()
        every = (each for each in gc.get_objects() if type(each) is torch.Tensor)
        return sum(each.is_floating_point() and each.dim() > 0 for each in every)

    model, batch = Tiny(variant), sources()
    model.loss(*batch, TEXTS, sample=True).total.backward()
    before = activations()
    total = model.loss(*batch, TEXTS, sample=True).total
    assert activations() > before
    total.backward()
    assert activations() == before
