"""An LMM's latents for a parallel text, and what can be measured of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from onmt_lmm.api import LatentWord, Model
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.analysers import Analyser
from onmt_lmm.evaluation.conllu import ParsedWord
from onmt_lmm.evaluation.morphology import Morphology, from_analyser, from_treebank
from onmt_lmm.evaluation.probes import FOLDS, Probe, probe
from onmt_lmm.evaluation.tables import Table, plain_table
from onmt_lmm.evaluation.transplant import Tally, Transplants, measure_transplants
from onmt_lmm.evaluation.zeroing import STEM, Zeroing, measure_zeroing


def pattern(features: Iterable[float]) -> str:
    """Such as `01~1`, where `~` is a value between 0 and 1."""
    return "".join(f"{value:.0f}" if value in (0, 1) else "~" for value in features)


@dataclass(frozen=True)
class Study:
    sentences: Sequence[Sequence[LatentWord]]
    gold: Sequence[tuple[LatentWord, Morphology | None]]  # empty without a treebank
    probes: Sequence[Probe]
    transplants: Transplants | None
    lemmatiser: str  # what paired the words for the transplants
    zeroing: Zeroing

    @property
    def words(self) -> list[LatentWord]:
        return [*chain(*self.sentences)]

    def tables(self) -> list[Table]:
        features = np.stack([word.predicted for word in self.words])
        patterns = Counter(map(pattern, features))
        binary = _percent(np.isin(features, (0, 1)).mean())
        header = ("words", "features exactly 0 or 1", "patterns in use")
        tables = [
            plain_table(
                "Use at prediction", header, [(f"{len(features):,}", binary, f"{len(patterns):,}")]
            )
        ]
        rows: list[tuple[str, ...]] = [
            (name, f"{normal:.2f}", f"{zeroed:.2f}", f"{zeroed / normal:.2f}" if normal else "-")
            for name, (normal, zeroed) in zip(("words", f"first {STEM} letters"), self.zeroing)
        ]
        tables.append(
            plain_table("BLEU with all features 0", ("", "normal", "zeroed", "share"), rows)
        )
        if self.transplants:
            names = ("spelled from own latents", "by token", "by type", "across stems")
            rows = [(name, *_tally(tally)) for name, tally in zip(names, self.transplants)]
            note = f"Lemmas are from {self.lemmatiser}."
            tables.append(plain_table("Transplant accuracy", ("", "right", "of"), rows, note))
        if self.probes:
            rows = [(p.category, f"{p.words:,}", *map(_percent, p[2:])) for p in self.probes]
            note = f"Accuracy of logistic regression, in {FOLDS} folds that share no word type."
            tables.append(
                plain_table("Predicting gold categories", ("", *Probe._fields[1:]), rows, note)
            )
        return tables


def study(
    model: Model,
    sources: Sequence[str],
    targets: Sequence[str],
    treebank: Sequence[Sequence[ParsedWord]] | None,
    analyser: Analyser | None,
) -> Study:
    """Transplants take their lemmas from the analyser, or else from the treebank."""
    sentences = model.features(sources, targets)
    if not (words := [*chain(*sentences)]):
        raise InputError("the text has no sentence pair.")
    gold: list[tuple[LatentWord, Morphology | None]] = []
    for sentence, parsed in zip(sentences, treebank or ()):
        texts = [word.text for word in sentence]
        if texts and "".join(texts) != "".join(word.surface for word in parsed):
            raise InputError("the model's transforms change the target, so no treebank fits it.")
        gold += zip(sentence, from_treebank(texts, parsed))
    analysed = gold
    if analyser:
        analysed = list(zip(words, from_analyser([word.text for word in words], analyser)))
    transplants = measure_transplants(model.spell, analysed) if analysed else None
    lemmatiser = analyser.name if analyser else "the CoNLL-U file"
    outputs = model.translate(sources), model.translate(sources, features=[0])
    zeroing = measure_zeroing(targets, *outputs)
    return Study(sentences, gold, probe(gold), transplants, lemmatiser, zeroing)


def _percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def _tally(tally: Tally) -> tuple[str, str]:
    return _percent(tally.right / tally.tried) if tally.tried else "-", f"{tally.tried:,}"
