"""A lemma and tags for each of the LMM's own words, from a treebank or an analyser."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from onmt_lmm.api import LatentWord
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.analysers import Analyser
from onmt_lmm.evaluation.conllu import ParsedWord
from onmt_lmm.text.copyable import VERBATIM
from onmt_lmm.text.words import has_letter


def is_lexical(word: LatentWord) -> bool:
    """False for punctuation and numbers, and for a tag, URL or placeholder, which has no forms."""
    return has_letter(word.text) and not VERBATIM.fullmatch(word.text)


class TaggedWord(NamedTuple):
    word: LatentWord
    lemma: str
    tags: tuple[str, ...]


def from_analyser(words: Sequence[LatentWord], analyser: Analyser) -> Iterator[TaggedWord]:
    """Analyses each word alone, so that the analyser cannot split the text in its own way."""
    words = [*filter(is_lexical, words)]
    for word, units in zip(words, analyser.analyse([word.text for word in words])):
        if units:
            yield TaggedWord(word, lemma=units[0], tags=tuple(units[1:]))


def from_treebank(
    words: Sequence[LatentWord], parsed: Sequence[ParsedWord]
) -> Iterator[TaggedWord]:
    """Yields the words of one sentence whose edges are also edges of parsed words.

    If a word spans several parsed words, the one with the longest lemma is its stem. The stem
    gives the lemma and tags, and the other parts add the categories that the stem lacks.
    """
    texts = [word.text.replace(" ", "") for word in words]
    if texts and "".join(texts) != "".join(part.surface for part in parsed):
        raise InputError("the model's transforms change the target, so no treebank fits it.")
    edges, ends = [*accumulate(map(len, texts))], [*accumulate(len(p.surface) for p in parsed)]
    for word, start, end in zip(words, [0, *edges], edges):
        if end in ends and start in (0, *ends):
            parts = [part for part, at in zip(parsed, ends) if start < at <= end]
            parts.sort(key=lambda part: -len(part.lemma))
            tags = {tag.rpartition("=")[0]: tag for part in reversed(parts) for tag in part.tags}
            yield TaggedWord(word, lemma=parts[0].lemma, tags=tuple(sorted(tags.values())))
