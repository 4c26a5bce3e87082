"""A padded batch, and the parts of a split one, have the loss and the gradient of the batch."""

import random

import pytest
import torch
from torch.nn.functional import pad

from onmt_lmm.data.batches import ComposedSource
from onmt_lmm.data.layout import SourceText, Targets, WordList
from onmt_lmm.data.padding import fitted, halves_of, padded
from onmt_lmm.data.shapes import BatchShape, plan
from onmt_lmm.data.splitting import split
from onmt_lmm.model.characters.composer import Composer
from onmt_lmm.model.latents import LatentOptions
from onmt_lmm.model.loss import loss
from onmt_lmm.model.word_decoder import Encoded
from tests.unit import tiny

each_variant = pytest.mark.parametrize("variant", tiny.VARIANTS)
WORDS = ["Ab", "c", "dddeabc", "a", "ab", "ae", "e", "abcde", "."]


def batch_of(seed, sentences=5, most_words=6):
    """With swaps, rivals and stemmed sentences. A source's tokens are rows of `MEMORY`."""
    chance = random.Random(seed)
    lengths = chance.choices([*tiny.SOURCES], k=sentences)
    texts = [" ".join(chance.choices(WORDS, k=chance.randint(0, most_words))) for _ in lengths]
    targets = Targets.of(
        [*map(tiny.spelt, texts)],
        tiny.pattern,
        swap=lambda word: tiny.spelt(chance.choice(WORDS))[0] if chance.random() < 0.3 else None,
        stemmed=lambda words: words if chance.random() < 0.3 else None,
        rival=lambda word: (chance.randrange(3), -0.5) if chance.random() < 0.3 else None,
        hide_swaps=True,
    )
    return {
        "src": torch.randint(len(MEMORY), (sentences, max(lengths), 1)),
        "srclen": torch.tensor(lengths),
        "tgt": torch.zeros(sentences, 2, 1, dtype=torch.long),
        "text": SourceText.of([*map(tiny.copyable, lengths)], tiny.pattern),
        "extra": [()] * sentences,
        "targets": targets,
    }


MEMORY = torch.randn(9, tiny.HIDDEN, generator=torch.Generator().manual_seed(0))


def outcome(model, batches):
    """The sums of their losses, counts and gradients."""
    memory, sums = MEMORY.clone().requires_grad_(), 0
    for batch in batches:
        source, targets = batch.get("padded_source"), batch["targets"]
        tokens, lengths = vars(source).values() if source else (batch["src"], batch["srclen"])
        encoded = Encoded(memory[tokens[..., 0]], lengths, batch["text"])
        decoded = model.decoder.teacher_force(model.generator, encoded, targets, LatentOptions())
        found = loss(decoded, targets, model.decoder, tiny.OBJECTIVE, torch.tensor(1.0))
        counts = found.correct, found.real.sum(), torch.tensor(targets.size)
        sums = sums + torch.stack([found.total, found.nll, *counts])
    leaves = [memory, *model.parameters()]
    return sums, torch.autograd.grad(sums[0], leaves, materialize_grads=True)


def roomy(model, *batches):
    stepwise = not model.decoder.shape.transformer
    first, *others = (BatchShape.of(batch, stepwise) for batch in batches)
    for other in others:
        first = first.joined(other)
    return first


@each_variant
@pytest.mark.parametrize("slack", [0, 2])
def test_padding_changes_neither_the_loss_nor_the_gradient(variant, slack):
    model, batch = tiny.Tiny(variant), batch_of(slack)
    shape = roomy(model, batch, batch_of(7, 8, 9)).widened(slack) if slack else roomy(model, batch)
    larger = padded(batch, [shape])
    assert larger["shape"] == shape and len(larger["targets"].outputs) == sum(shape.symbols)
    found, expected = outcome(model, [larger]), outcome(model, [batch])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("variant", ["lmm", "transformer", "paper"])
@pytest.mark.parametrize("parts", [1, 2, 8])
def test_the_parts_of_a_batch_add_up_to_it(variant, parts):
    model, batch = tiny.Tiny(variant), batch_of(parts)
    expected = outcome(model, [batch])
    for whole in (batch, padded(batch, [roomy(model, batch).widened(2)])):
        pieces = [*split(whole, parts)]
        assert len(pieces) == min(parts, 5)
        assert sum(len(p["targets"].outputs) for p in pieces) == len(batch["targets"].outputs)
        assert all(p["src"].size(1) == p["srclen"].max() for p in pieces)
        torch.testing.assert_close(outcome(model, pieces), expected, atol=1e-4, rtol=1e-4)


def test_a_part_of_a_composed_source_has_only_its_own_words():
    words = WordList.of([(1, 2, 3), (1, 2), (4,), (2, 2, 3, 1), (4, 1)])
    places = torch.tensor([[1, 2, 1], [3, 4, 0], [5, 2, 0]])[..., None]
    batch = {"src": ComposedSource(words, places), "srclen": torch.tensor([3, 2, 2]), "tgt": places}
    composer, table = Composer(3, 4), torch.randn(5, 3)

    def vectors(source):
        return pad(composer(table[source.words.units], source.words), (0, 0, 1, 0))[source.places]

    first, second = (part["src"] for part in split(batch, 2))
    torch.testing.assert_close(vectors(first), vectors(batch["src"])[:2])
    torch.testing.assert_close(vectors(second), vectors(batch["src"])[2:, :2])
    assert second.words.forward.sizes == [2, 2]


@pytest.mark.parametrize("stepwise", [True, False])
def test_a_few_planned_shapes_hold_other_batches_of_the_same_kind(stepwise):
    batches = [batch_of(seed, 12, 2 + seed % 7) for seed in range(100)]
    shapes = plan([BatchShape.of(batch, stepwise) for batch in batches[:50]])
    assert len(shapes) <= 16
    sizes = {}
    found = [half for batch in batches[50:] for half in halves_of(fitted(batch, shapes))]
    assert sum("shape" not in batch for batch in found) <= 2
    for batch in (each for each in found if "shape" in each):
        own = [getattr(t, "shape", None) for t in vars(batch["targets"]).values()]
        assert sizes.setdefault(batch["shape"], own) == own
    assert "shape" not in padded(batch_of(0, 40), shapes)


def test_a_batch_that_fits_no_shape_is_padded_in_halves():
    model, batch = tiny.Tiny("transformer"), batch_of(0, 9)
    halves = halves_of(fitted(batch, [roomy(model, *split(batch, 2))]))
    assert ["shape" in half for half in halves] == [True, True]
    found, expected = outcome(model, halves), outcome(model, [batch])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
