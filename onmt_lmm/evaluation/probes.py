"""How well a word's features predict its grammatical categories, beside two controls."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from onmt_lmm.evaluation.morphology import Morphology

if TYPE_CHECKING:
    from onmt_lmm.api import LatentWord

CATEGORIES = ("Case", "Number", "Person", "Tense")
FOLDS = 5
_WEIGHT_DECAY = 1e-3


class Probe(NamedTuple):
    """Accuracies, from 0 to 1, on words of types that the classifier was not fitted to."""

    category: str
    words: int
    commonest: float  # of always answering with the commonest value
    shuffled: float  # from other words' features
    features: float
    predicted: float  # from the features that the model expects, which have not seen the word
    lemma: float  # nor has this


def labelled(
    analysed: Iterable[tuple[LatentWord, Morphology | None]], category: str
) -> list[tuple[LatentWord, str]]:
    """The words that have a tag of this category, each with that tag."""
    return [
        (word, tag)
        for word, morphology in analysed
        for tag in (morphology.tags if morphology else ())
        if tag.startswith(f"{category}=")
    ]


def probe(analysed: Sequence[tuple[LatentWord, Morphology | None]]) -> list[Probe]:
    """One for each category that has two values or more, and a word type for each fold."""
    probes, generator = [], np.random.default_rng(0)
    for category in CATEGORIES:
        examples = labelled(analysed, category)
        values, labels = np.unique([tag for _, tag in examples], return_inverse=True)
        types, kinds = np.unique([word.text.lower() for word, _ in examples], return_inverse=True)
        if len(values) < 2 or len(types) < FOLDS:
            continue
        folds = generator.permutation(len(types))[kinds] % FOLDS
        latents = ((word.features, word.predicted, word.lemma) for word, _ in examples)
        features, predicted, lemmas = map(np.stack, zip(*latents))
        inputs = (generator.permutation(features), features, predicted, lemmas)
        accuracies = (_cross_validated(*map(torch.tensor, (x, labels, folds))) for x in inputs)
        commonest = float(np.bincount(labels).max() / len(labels))
        probes.append(Probe(category, len(examples), commonest, *accuracies))
    return probes


def _cross_validated(inputs: Tensor, labels: Tensor, folds: Tensor) -> float:
    inputs = (inputs - inputs.mean(0)) / (inputs.std(0) + 1e-6)
    inputs = torch.cat([inputs, torch.ones(len(inputs), 1)], 1).float()
    right = 0
    for fold in range(FOLDS):
        held = folds == fold
        weights = _logistic_regression(inputs[~held], labels[~held], int(labels.max()) + 1)
        right += int(((inputs[held] @ weights).argmax(1) == labels[held]).sum())
    return right / len(labels)


def _logistic_regression(inputs: Tensor, labels: Tensor, classes: int) -> Tensor:
    weights = torch.zeros(inputs.size(1), classes, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> float:
        optimiser.zero_grad()
        value = torch.nn.functional.cross_entropy(inputs @ weights, labels)
        value = value + _WEIGHT_DECAY * weights.square().sum()
        value.backward()
        return value.item()

    optimiser.step(loss)
    return weights.detach()
