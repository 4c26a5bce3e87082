"""An LMM's latents for a parallel text, and the figures that are measured from them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from pydantic import BaseModel

from onmt_lmm.api import LatentWord, Model
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.analysers import Analyser
from onmt_lmm.evaluation.conllu import ParsedWord
from onmt_lmm.evaluation.tables import Table, plain_table
from onmt_lmm.study.morphology import TaggedWord, from_analyser, from_treebank
from onmt_lmm.study.probes import Probe, probe, probe_table
from onmt_lmm.study.transplants import Transplants, measure_transplants
from onmt_lmm.study.zeroing import Zeroing, measure_zeroing
from onmt_lmm.text.paradigms import frame_and_ending


def pattern(features: Iterable[float]) -> str:
    """Writes features in the form `01~1`, where `~` is a value between 0 and 1."""
    return "".join(f"{value:.0f}" if value in (0, 1) else "~" for value in features)


class Figures(BaseModel):
    """The content of `features.json`."""

    format: int = 1
    zeroing: Zeroing
    transplants: Transplants | None
    probes: list[Probe]


@dataclass(frozen=True)
class Study:
    sentences: Sequence[Sequence[LatentWord]]
    gold: Sequence[TaggedWord]  # empty without a treebank
    figures: Figures

    @property
    def words(self) -> list[LatentWord]:
        return [*chain(*self.sentences)]

    def tables(self) -> list[Table]:
        features, figures = np.stack([word.predicted for word in self.words]), self.figures
        binary, patterns = np.isin(features, (0, 1)).mean(), set(map(pattern, features))
        header = ("words", "features exactly 0 or 1", "patterns in use")
        use = (f"{len(features):,}", f"{binary:.1%}", f"{len(patterns):,}")
        tables = [plain_table("Use at prediction", header, [use]), figures.zeroing.table()]
        tables += [figures.transplants.table()] if figures.transplants else []
        return tables + ([probe_table(figures.probes)] if figures.probes else [])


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
    gold = [*chain(*map(from_treebank, sentences, treebank or ()))]
    tagged = [*from_analyser(words, analyser)] if analyser else gold
    lemmas = analyser.name if analyser else "the CoNLL-U file"
    normal, zeroed = model.translate(sources), model.translate(sources, features=[0])
    figures = Figures(
        zeroing=measure_zeroing(targets, normal, zeroed),
        transplants=measure_transplants(model.spell, tagged, lemmas) if tagged else None,
        probes=[*probe(gold)],
    )
    return Study(sentences, gold, figures)


def shown(affixes: Sequence[str], most: int) -> str:
    """The first affixes as a grammar writes them, with a hyphen for the stem and ∅ for none."""
    return " ".join("-".join(frame_and_ending(each)) if each else "∅" for each in affixes[:most])
