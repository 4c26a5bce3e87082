"""Analyses that the user brings as CoNLL-U (https://universaldependencies.org/format.html)."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.analysers import Analyser, word_units
from onmt_lmm.text.conllu import syntactic_words
from onmt_lmm.text.files import PathLike, clean, raw_lines


class ParsedWord(NamedTuple):
    line: int
    surface: str  # without spaces; the first word of a multiword token carries all of it
    lemma: str
    tags: list[str]


class Treebank:
    """A CoNLL-U file, read once so that it may be a pipe."""

    def __init__(self, path: PathLike) -> None:
        self.path, self._lines = path, list(raw_lines(path))
        self.words = [
            ParsedWord(word.line, word.surface, word.lemma or word.form, word.tags)
            for word in syntactic_words(self._lines, path)
        ]

    def comments(self, key: str) -> list[str]:
        """Each sentence's `# key = value`."""
        comment = re.compile(rf"# ?{re.escape(key)} ?= ?(.*)")
        return [match[1] for line in self._lines if (match := comment.fullmatch(clean(line)))]

    def align(self, lines: Sequence[str], text: PathLike) -> list[Sequence[ParsedWord]]:
        """The words of each line of the file `text`.

        They are matched by their letters, because parsers split lines up and drop blank ones.
        """
        words, at = self.words, 0
        sentences: list[Sequence[ParsedWord]] = []
        for number, line in enumerate(lines, 1):
            rest, first = line.replace(" ", ""), at
            while at < len(words) and (rest or not words[at].surface):
                word = words[at]
                if not rest.startswith(word.surface):
                    raise InputError(
                        f"{self.path}, line {word.line}: has {word.surface!r} where {text},"
                        f" line {number} goes on with {rest[:20]!r}"
                    )
                rest = rest[len(word.surface) :]
                at += 1
            if rest:
                raise InputError(f"{self.path} ends before {text}, line {number} does")
            sentences.append(words[first:at])
        if at < len(words):
            raise InputError(f"{self.path}, line {words[at].line}: goes on after the end of {text}")
        return sentences


def conllu_analyser(
    texts: Sequence[tuple[PathLike, Sequence[str]]], analyses: Sequence[PathLike]
) -> Analyser:
    """Returns an analyser that knows only these texts, each given as its path and lines."""
    documents = {}
    tagged = set()
    for (text, lines), treebank in zip(texts, map(Treebank, analyses)):
        documents[tuple(lines)] = [
            [unit for word in sentence for unit in word_units(word.lemma, word.tags)]
            for sentence in treebank.align(lines, text)
        ]
        if treebank.words:
            tagged.add(any(word.tags for word in treebank.words))
        if len(tagged) > 1:
            raise InputError(f"of {analyses[0]} and {treebank.path}, only one has tags")
    name = f"CoNLL-U {Path(analyses[0]).name}"
    return Analyser(name, True in tagged, lambda sentences: documents[tuple(sentences)])
