"""Translating segments: each is cut into sentences, whose markup travels as placeholders."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, groupby
from typing import Callable, Union

from onmt_lmm.api import Model, Rated
from onmt_lmm.documents.placeholders import Sentence, merged, partners
from onmt_lmm.documents.segments import Kind, Mark, Piece, Translated, TranslatedText, marked
from onmt_lmm.errors import InputError
from onmt_lmm.inference.sentences import join_sentences
from onmt_lmm.text.copyable import VERBATIM
from onmt_lmm.text.files import clean, excess

_WORDS = (Kind.WORD, Kind.ARGUMENT)
_LINE = re.compile(r"(\S(?:[^\n\r\f\v\x85\u2028\u2029]*\S)?)")  # less the spaces around it
_Part = Union[Piece, Sentence]


class _Group(list):
    """The pieces of the source that one mark stands for."""


def translations(model: Model, sentences: list[str], rate: bool) -> list[Rated]:
    """Rating takes half as long again, so it is done only where it is wanted."""
    if rate:
        return model.rate(sentences)
    return [*map(Rated, sentences, model.translate(sentences, quiet=True))]


@dataclass
class SegmentTranslator:
    split: Callable[[str], list[str]]  # a line into its sentences
    translate: Callable[[list[str], bool], list[Rated]]  # sentences, and whether to rate them
    language: str | None = None

    def __call__(self, segments: Sequence[list[Piece]], rate: bool = False) -> list[Translated]:
        layouts = [[*self._parts(segment)] for segment in segments]
        sentences = [part for part in chain(*layouts) if isinstance(part, Sentence)]
        found = self._translations({each.labelled for each in sentences}, rate)
        restored = {each: each.restored(found[each.labelled].text) for each in sentences}
        failed = {each.plain for each, pieces in restored.items() if pieces is None}
        found |= self._translations(failed - found.keys(), rate)
        translated = [Translated([], []) for _ in layouts]
        for (pieces, ratings), layout in zip(translated, layouts):
            for before, part in zip([None, *layout], layout):
                if isinstance(part, Sentence):
                    if isinstance(before, Sentence) and ratings[-1].text[-1:].isascii():
                        pieces.append(" ")  # The source's script has none after a stop.
                    ratings.append(found[part.labelled if restored[part] else part.plain])
                    pieces += restored[part] or part.spread(ratings[-1].text)
                else:
                    pieces.append(part)
            pieces[:] = merged(_ungrouped(pieces))
        return translated

    def plain(self, texts: Sequence[str], rate: bool = False) -> list[TranslatedText]:
        layouts = [_LINE.split(text) for text in texts]
        lines = {line for parts in layouts for line in parts[1::2] if any(map(str.isalpha, line))}
        sentences = {line: self.split(line) for line in lines}
        found = self._translations({*chain(*sentences.values())}, rate)
        rated = {line: [found[each] for each in own] for line, own in sentences.items()}
        joined = {line: join_sentences(each.text for each in own) for line, own in rated.items()}
        return [
            TranslatedText(
                "".join(joined.get(part, part) for part in parts),
                [each for part in parts for each in rated.get(part, ())],
            )
            for parts in layouts
        ]

    def _translations(self, sentences: Iterable[str], rate: bool) -> dict[str, Rated]:
        ordered = sorted(sentences, key=lambda text: (len(text), text))  # Like lengths batch well.
        if fault := next(filter(None, map(excess, ordered)), None):
            raise InputError(f'"{next(filter(excess, ordered))[:40]}…" has {fault}.')
        return dict(zip(ordered, self.translate(ordered, rate))) if ordered else {}

    def _parts(self, segment: list[Piece]) -> Iterator[_Part]:
        """The sentences, and the spaces and marks around them, which the model does not see."""
        for is_break, run in groupby(merged(segment), lambda piece: _kind(piece) is Kind.BREAK):
            if is_break:
                yield from run
                continue
            for items in self._sentences([*_grouped([*_characters(run)])]):
                start, end = _inner(items)
                yield from items[:start]
                if any(isinstance(item, str) and item.isalpha() for item in items):
                    yield Sentence(items[start:end])
                else:
                    yield from items[start:end]
                yield from items[end:]

    def _sentences(self, items: list[Piece]) -> Iterator[list[Piece]]:
        shown = [item if isinstance(item, str) else "X" * (item.kind in _WORDS) for item in items]
        places = [place for place, text in enumerate(shown) if text.strip()]
        sizes = (len("".join(each.split())) for each in self.split("".join(shown)))
        start = 0
        for size in [*accumulate(sizes)][:-1]:
            end = places[min(size, len(places)) - 1] + 1
            while end < len(items) and _kind(items[end]) in (Kind.CLOSE, Kind.OBJECT):
                end += 1
            yield items[start:end]
            start = end
        yield items[start:]


def _kind(piece: Piece) -> Kind | None:
    return piece.kind if isinstance(piece, Mark) else None


def _characters(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Each character and mark. An address, a variable or a tag in the text becomes a mark too."""
    for piece in pieces:
        for each in marked(piece, VERBATIM) if isinstance(piece, str) else [piece]:
            if isinstance(each, str):
                yield from unicodedata.normalize("NFC", each.replace("\ufeff", ""))
            else:
                yield each if each is piece else Mark(each.kind, _Group([each.value]), (each.name,))


def _grouped(items: list[Piece]) -> list[Piece]:
    """With one mark for each pair that holds no letter, such as a footnote's number."""
    pairs, places, last_letter = partners(items), {}, -1
    found: list[Piece] = []
    for item in items:
        if isinstance(item, Mark):
            places[item] = len(found)
        elif item.isalpha():
            last_letter = len(found)
        found.append(item)
        if _kind(item) is Kind.CLOSE and item in pairs and places[pairs[item]] > last_letter:
            group = _Group(found[places[pairs[item]] :])
            kinds = {Kind.WORD if isinstance(p, str) and clean(p) else _kind(p) for p in group}
            kind = next((each for each in _WORDS[::-1] if each in kinds), Kind.OBJECT)
            found[-len(group) :] = [Mark(kind, group)]
    return found


def _ungrouped(pieces: Iterable[Piece]) -> Iterator[Piece]:
    stack = [*pieces][::-1]
    while stack:
        piece = stack.pop()
        if isinstance(piece, Mark) and isinstance(piece.value, _Group):
            stack += piece.value[::-1]
        else:
            yield piece


def _inner(items: list[Piece]) -> tuple[int, int]:
    """The sentence's start and end, less spaces, objects and any marks that enclose all of it."""
    pairs, start, end = partners(items), 0, len(items)

    def is_outer(item: Piece) -> bool:
        return (
            item.isspace() if isinstance(item, str) else not (item.kind in _WORDS or item in pairs)
        )

    while start < end:
        if is_outer(items[start]):
            start += 1
        elif is_outer(items[end - 1]):
            end -= 1
        elif pairs.get(items[start]) is items[end - 1]:  # type: ignore[arg-type]
            start, end = start + 1, end - 1
        else:
            break
    return start, end
