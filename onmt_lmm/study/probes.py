"""How well a word's features predict its grammatical categories, beside two controls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import BaseModel
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from onmt_lmm.evaluation.tables import Table, plain_table
from onmt_lmm.study.morphology import TaggedWord

CATEGORIES = ("Case", "Number", "Person", "Tense")
FOLDS = 5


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


def probe(tagged: Sequence[TaggedWord]) -> Iterator[Probe]:
    """Probes each category that has at least two values, and as many word types as folds."""
    generator = np.random.default_rng(0)
    for category in CATEGORIES:
        examples = [
            (t.word, tag) for t in tagged for tag in t.tags if tag.startswith(category + "=")
        ]
        values, labels = np.unique([tag for _, tag in examples], return_inverse=True)
        types, kinds = np.unique([word.text.lower() for word, _ in examples], return_inverse=True)
        if len(values) < 2 or len(types) < FOLDS:
            continue
        folds = generator.permutation(len(types))[kinds] % FOLDS
        inputs = {
            name: scale(np.array([getattr(word, name) for word, _ in examples], float))
            for name in ("features", "predicted", "lemma")
        }
        inputs["shuffled"] = generator.permutation(inputs["features"])
        found = {name: _accuracy(each, labels, folds) for name, each in inputs.items()}
        commonest = np.bincount(labels).max() / len(labels)
        yield Probe(category=category, words=len(examples), commonest=commonest, **found)


def _accuracy(inputs: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> float:
    right = 0
    for held_out in (folds == fold for fold in range(FOLDS)):
        known = labels[~held_out]
        answers = known[0]  # scikit-learn refuses to fit a single class.
        if (known != answers).any():
            model = LogisticRegression(C=500 / len(known), max_iter=1000)  # A decay of 0.001.
            answers = model.fit(inputs[~held_out], known).predict(inputs[held_out])
        right += (answers == labels[held_out]).sum()
    return right / len(labels)
