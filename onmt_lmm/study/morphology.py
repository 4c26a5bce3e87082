"""A lemma and tags for each of the LMM's own words, from a treebank or an analyser."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from onmt_lmm.evaluation.analysers import Analyser
from onmt_lmm.evaluation.conllu import ParsedWord


class Morphology(NamedTuple):
    lemma: str
    tags: tuple[str, ...]


def from_analyser(words: Sequence[str], analyser: Analyser) -> list[Morphology | None]:
    """Analyses each word alone, so that the analyser cannot split the text in its own way."""
    return [
        Morphology(units[0], tuple(units[1:])) if units else None
        for units in analyser.analyse(words)
    ]


def from_treebank(words: Sequence[str], parsed: Sequence[ParsedWord]) -> list[Morphology | None]:
    """Analyses one sentence. A word gets None unless its edges are also edges of parsed words.

    If a word spans several parsed words, the one with the longest lemma is its stem. The stem
    gives the lemma and tags, and the other parts add the categories that the stem lacks.
    """
    ends = list(accumulate(len(word.surface) for word in parsed))
    found: list[Morphology | None] = []
    edges = list(accumulate(len(word.replace(" ", "")) for word in words))
    for start, end in zip([0, *edges], edges):
        if end not in ends or start not in (0, *ends):
            found.append(None)
            continue
        parts = [part for part, at in zip(parsed, ends) if start < at <= end]
        parts.sort(key=lambda part: -len(part.lemma))
        tags = {tag.rpartition("=")[0]: tag for part in reversed(parts) for tag in part.tags}
        found.append(Morphology(parts[0].lemma, tuple(sorted(tags.values()))))
    return found
