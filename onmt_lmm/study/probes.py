"""How well a word's features predict its grammatical categories, beside two controls."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from onmt_lmm.api import LatentWord
from onmt_lmm.evaluation.tables import Table, plain_table
from onmt_lmm.study.morphology import Morphology

CATEGORIES = ("Case", "Number", "Person", "Tense")
FOLDS = 5
_WEIGHT_DECAY = 1e-3


class Probe(BaseModel):
    """Accuracies, from 0 to 1, on word types that the classifier was not trained on."""

    category: str
    words: int
    commonest: float  # of always answering with the commonest value
    shuffled: float  # from other words' features
    features: float
    predicted: float  # from the features that the model predicts before it sees the word
    lemma: float  # from the lemma vector, which is also predicted before the word


def probe_table(probes: Sequence[Probe]) -> Table:
    columns = ("commonest", "shuffled", "features", "predicted", "lemma")
    rows = [(p.category, f"{p.words:,}", *(f"{vars(p)[c]:.1%}" for c in columns)) for p in probes]
    note = f"Accuracy of logistic regression, in {FOLDS} folds that share no word type."
    return plain_table("Predicting gold categories", ("", "words", *columns), rows, note)


def labelled(
    analysed: Iterable[tuple[LatentWord, Morphology | None]], category: str
) -> list[tuple[LatentWord, str]]:
    """Returns the words that have a tag of this category, each with that tag."""
    return [
        (word, tag)
        for word, morphology in analysed
        for tag in (morphology.tags if morphology else ())
        if tag.startswith(f"{category}=")
    ]


def probe(analysed: Sequence[tuple[LatentWord, Morphology | None]]) -> list[Probe]:
    """Probes each category that has at least two values, and as many word types as folds."""
    probes, generator = [], np.random.default_rng(0)
    for category in CATEGORIES:
        examples = labelled(analysed, category)
        values, labels = np.unique([tag for _, tag in examples], return_inverse=True)
        types, kinds = np.unique([word.text.lower() for word, _ in examples], return_inverse=True)
        if len(values) < 2 or len(types) < FOLDS:
            continue
        folds = generator.permutation(len(types))[kinds] % FOLDS
        inputs = {
            name: np.stack([getattr(word, name) for word, _ in examples])
            for name in ("features", "predicted", "lemma")
        }
        inputs["shuffled"] = generator.permutation(inputs["features"])
        found = {k: _accuracy(*map(torch.tensor, (x, labels, folds))) for k, x in inputs.items()}
        found["commonest"] = np.bincount(labels).max() / len(labels)
        probes.append(Probe(category=category, words=len(examples), **found))
    return probes


def _accuracy(inputs: Tensor, labels: Tensor, folds: Tensor) -> float:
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
