"""Cutting a line into its sentences, unless the model was trained on such lines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import regex
from sentencex import segment

from onmt_lmm.text.rare import COMMON

_SAMPLE = 20_000  # lines
_USUAL = 0.1  # From this share of the training lines, a model has learnt to translate several.
_INNER_END = regex.compile(r"\p{Sentence_Terminal}.*\p{L}")
_PLACEHOLDER = regex.compile(r"｟[^｟｠]*｠")


class TextStyle(NamedTuple):
    """What the training text shows of its writing. The default is for a text that is not known."""

    several_sentences: bool = False  # on a line of the source
    abbreviations: Sequence[str] = ()  # of the source, without their stop, and with 0 for a number
    dotted_i: bool | None = None  # whether the target's capital of i is İ

    @classmethod
    def learn(cls, pairs: Iterable[Sequence[str]], size: int) -> TextStyle:
        sources, targets = zip(*islice(pairs, 0, None, 1 + size // _SAMPLE))
        inner, last = Counter[str](), Counter[str]()
        for *words, final in map(str.split, sources):
            inner.update(_key(word) for word in words if word.endswith("."))
            last[_key(final)] += 1
        short = sorted(word for word, n in inner.items() if n >= COMMON and n > last[word])
        several = sum(len(split_sentences(line, short)) > 1 for line in sources)
        dotless, dotted = (sum(line.count(letter) for line in targets) for letter in "ıi")
        return cls(several >= _USUAL * len(sources), short, dotless > dotted / 10)


def _key(word: str) -> str:
    return regex.sub(r"\d+", "0", regex.sub(r"^\p{P}+|\p{P}+$", "", word).lower())


def split_sentences(line: str, abbreviations: Collection[str] = ()) -> list[str]:
    """The sentences of a cleaned line. The library knows English, and training adds to that."""
    if not _INNER_END.search(line):
        return [line]
    masked = _PLACEHOLDER.sub(lambda found: "X" * len(found[0]), line)
    sentences, start, end, cased = [], 0, 0, not line.islower()
    for piece in map(str.strip, segment("en", masked)):
        if not piece or (at := masked.find(piece, end)) < 0:
            continue
        end = at + len(piece)
        before, after = line[start:end].strip(), line[end:].lstrip()
        touches = line[end : end + 1] != " " and before[-1].isascii()
        goes_on = cased and after[:1].islower()
        short = before.endswith(".") and _key(before.split()[-1]) in abbreviations
        if all(any(map(str.isalpha, s)) for s in (before, after)) and not (
            touches or goes_on or short
        ):
            sentences.append(before)
            start = end
    return [*sentences, line[start:].strip()]


def join_sentences(sentences: Iterable[str]) -> str:
    """Scripts with a full-width stop have no space after it."""
    text = ""
    for sentence in filter(None, sentences):
        text += sentence if not text or text[-1] in "。！？" else " " + sentence
    return text
