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


class ParsedWord(NamedTuple):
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
        documents[lines] = [
            [unit for word in sentence for unit in word_units(word.lemma, word.tags)]
            for sentence in _aligned(lines, words, text, analysis)
        ]
        if words:
            tagged.add(any(word.tags for word in words))
        if len(tagged) > 1:
            raise InputError(f"of {analyses[0]} and {analysis}, only one has tags")
    name = f"CoNLL-U {Path(analyses[0]).name}"
    return Analyser(name, True in tagged, lambda sentences: documents[tuple(sentences)])


def parsed_lines(
    lines: Sequence[str], text: PathLike, analysis: PathLike
) -> list[Sequence[ParsedWord]]:
    """The analysis's words for each of the lines, which come from the file `text`."""
    return list(_aligned(lines, list(_words(analysis)), text, analysis))


def comments(path: PathLike, key: str) -> list[str]:
    """Each sentence's `# key = value`."""
    found = (re.fullmatch(rf"# ?{re.escape(key)} ?= ?(.*)", line) for line in read_lines(path))
    return [match[1] for match in found if match]


def _words(path: PathLike) -> Iterator[ParsedWord]:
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
            yield ParsedWord(number, surface.replace(" ", ""), lemma, [t for t in tags if t != "_"])


def _aligned(
    lines: Sequence[str], words: Sequence[ParsedWord], text: PathLike, analysis: PathLike
) -> Iterator[Sequence[ParsedWord]]:
    """Matches words to lines by their letters: parsers split lines up and drop blank ones."""
    at = 0
    for number, line in enumerate(lines, 1):
        rest, first = line.replace(" ", ""), at
        while at < len(words) and (rest or not words[at].surface):
            word = words[at]
            if not rest.startswith(word.surface):
                raise InputError(
                    f"{analysis}, line {word.line}: has {word.surface!r} where {text},"
                    f" line {number} goes on with {rest[:20]!r}"
                )
            rest = rest[len(word.surface) :]
            at += 1
        if rest:
            raise InputError(f"{analysis} ends before {text}, line {number} does")
        yield words[first:at]
    if at < len(words):
        raise InputError(f"{analysis}, line {words[at].line}: goes on after the end of {text}")
