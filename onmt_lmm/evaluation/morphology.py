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
    """Each word by itself, so that the analyser cannot split the text in its own way."""
    return [
        Morphology(units[0], tuple(units[1:])) if units else None
        for units in analyser.analyse(words)
    ]


def from_treebank(words: Sequence[str], parsed: Sequence[ParsedWord]) -> list[Morphology | None]:
    """For one sentence. A word has none unless it starts and ends where parsed words do.

    Of several parsed words in one of ours, that with the longest lemma is taken for the stem.
    It gives the lemma, and the others add the categories that it lacks.
    """
    ends = list(accumulate(len(word.surface) for word in parsed))
    found: list[Morphology | None] = []
    for word, end in zip(words, accumulate(map(len, words))):
        start = end - len(word)
        if end not in ends or start not in (0, *ends):
            found.append(None)
            continue
        parts = [part for part, at in zip(parsed, ends) if start < at <= end]
        parts.sort(key=lambda part: -len(part.lemma))
        tags = {tag.rpartition("=")[0]: tag for part in reversed(parts) for tag in part.tags}
        found.append(Morphology(parts[0].lemma, tuple(sorted(tags.values()))))
    return found
