"""Analyses that the user brings as CoNLL-U (https://universaldependencies.org/format.html)."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.analysers import Analyser, word_units
from onmt_lmm.text.files import PathLike, clean, raw_lines, read_lines

_ID = re.compile(r"(\d+)(?:([-.])(\d+))?")


class _Word(NamedTuple):
    line: int
    surface: str  # without spaces; the first word of a multiword token carries all of it
    lemma: str
    tags: list[str]


def conllu_analyser(texts: Sequence[PathLike], analyses: Sequence[PathLike]) -> Analyser:
    """An analyser of just these text files, each through its CoNLL-U file."""
    documents = {}
    tagged = set()
    for text, analysis in zip(texts, analyses):
        lines, words = tuple(read_lines(text)), list(_words(analysis))
        documents[lines] = list(_aligned(lines, words, text, analysis))
        if words:
            tagged.add(any(word.tags for word in words))
        if len(tagged) > 1:
            raise InputError(f"of {analyses[0]} and {analysis}, only one has tags")
    name = f"CoNLL-U {Path(analyses[0]).name}"
    return Analyser(name, True in tagged, lambda sentences: documents[tuple(sentences)])


def _words(path: PathLike) -> Iterator[_Word]:
    token, token_end = "", 0
    for number, line in enumerate(raw_lines(path), 1):
        if not clean(line) or clean(line).startswith("#"):
            continue
        fields = [clean(field) for field in line.strip().split("\t")]
        if len(fields) != 10 or not (index := _ID.fullmatch(fields[0])):
            raise InputError(
                f"{path}, line {number}: not CoNLL-U, an ID and 9 tab-separated fields"
            )
        _, form, lemma, upos, xpos, features = fields[:6]
        if index[2] == "-":
            token, token_end = form, int(index[3])
        elif not index[2]:  # an ID with a dot is an empty node, which is not in the text
            surface = token if token_end else form
            token, token_end = "", token_end if int(index[1]) < token_end else 0
            tags = [xpos if upos == "_" else upos, *sorted(features.split("|"))]
            lemma = form if lemma == "_" else lemma
            yield _Word(number, surface.replace(" ", ""), lemma, [t for t in tags if t != "_"])


def _aligned(
    lines: Sequence[str], words: Sequence[_Word], text: PathLike, analysis: PathLike
) -> Iterator[list[str]]:
    """Matches words to lines by their letters: parsers split lines up and drop blank ones."""
    at = 0
    for number, line in enumerate(lines, 1):
        rest, units = line.replace(" ", ""), []
        while at < len(words) and (rest or not words[at].surface):
            word = words[at]
            if not rest.startswith(word.surface):
                raise InputError(
                    f"{analysis}, line {word.line}: has {word.surface!r} where {text},"
                    f" line {number} goes on with {rest[:20]!r}"
                )
            rest = rest[len(word.surface) :]
            units += word_units(word.lemma, word.tags)
            at += 1
        if rest:
            raise InputError(f"{analysis} ends before {text}, line {number} does")
        yield units
    if at < len(words):
        raise InputError(f"{analysis}, line {words[at].line}: goes on after the end of {text}")
