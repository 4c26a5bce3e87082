"""What every format hands over: segments, each a list of texts and of marks for its markup."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Callable, NamedTuple, Protocol, Union

from lxml import etree

from onmt_lmm.errors import InputError
from onmt_lmm.inference.confidence import Rated
from onmt_lmm.text.files import clean


class Kind(Enum):
    OPEN = auto()
    CLOSE = auto()
    WORD = auto()  # stands for a word, as code or a variable does
    ARGUMENT = auto()  # a word that must keep its order among its kind, such as %s
    OBJECT = auto()  # a picture, a comment or the like, which is no part of the sentence
    BREAK = auto()  # No sentence goes on across it.


@dataclass(eq=False)
class Mark:
    kind: Kind
    value: Any  # what the format needs to write it again
    name: Hashable = None  # which an opening mark shares with its closing one
    example: str = ""  # a number that the model reads in its place, so that a noun agrees with it


Piece = Union[str, Mark]


class Translated(NamedTuple):
    pieces: list[Piece]
    sentences: list[Rated]  # With none, there was nothing to translate.


class TranslatedText(NamedTuple):
    text: str
    sentences: list[Rated]


class Translator(Protocol):
    language: str | None  # of the translations

    def __call__(self, segments: Sequence[list[Piece]], rate: bool = False) -> list[Translated]:
        """Only with `rate` do the sentences have their confidence."""

    def plain(self, texts: Sequence[str], rate: bool = False) -> list[TranslatedText]:
        """Text with no markup, line by line."""


_TAG = re.compile(r"<(/?)([A-Za-z][\w:-]*)[^<>]*(?<!/)>")


def mark_of(markup: str) -> Mark:
    """The mark for markup that is written as text. Tags pair by their names."""
    if tag := _TAG.fullmatch(markup):
        return Mark(Kind.CLOSE if tag[1] else Kind.OPEN, markup, tag[2].lower())
    return Mark(
        Kind.ARGUMENT if re.fullmatch(r"%[^$(]*[a-zA-Z@>]|\{\}", markup) else Kind.WORD, markup
    )


def marked(text: str, markup: re.Pattern[str]) -> Iterator[Piece]:
    """The text, with a mark for each match."""
    start = 0
    for found in markup.finditer(text):
        yield from (text[start : found.start()], mark_of(found[0]))
        start = found.end()
    yield text[start:]


def written(pieces: Iterable[Piece], escape: Callable[[str], str] = str) -> str:
    """Pieces whose marks hold their own text."""
    return "".join(escape(each) if isinstance(each, str) else each.value for each in pieces)


class Slot(NamedTuple):
    """A segment in a file of text, of which all else is copied as it stands."""

    original: str
    pieces: list[Piece]
    write: Callable[[list[Piece]], str] = written


Part = Union[str, Slot]
Reader = Callable[[str], Iterable[Part]]


def translate_texts(
    read: Reader, texts: Iterable[str], translate: Translator, rate: bool = False
) -> list[TranslatedText]:
    documents = [[*read(text)] for text in texts]
    segments = [part.pieces for parts in documents for part in parts if isinstance(part, Slot)]
    found, translated = iter(translate(segments, rate)), []
    for parts in documents:
        done, ratings = [], []
        for part in parts:
            if isinstance(part, Slot):
                pieces, sentences = next(found)
                part = part.write(pieces) if sentences else part.original
                ratings += sentences
            done.append(part)
        translated.append(TranslatedText("".join(done), ratings))
    return translated


def parse_xml(data: bytes) -> etree._Element:
    try:
        return etree.fromstring(data, etree.XMLParser(resolve_entities=False, strip_cdata=False))
    except etree.XMLSyntaxError as error:
        raise InputError(f"it is not well-formed XML: {clean(error.msg)}.") from error


def xml_bytes(root: etree._Element) -> bytes:
    tree = root.getroottree()
    standalone = tree.docinfo.standalone or None
    return etree.tostring(tree, encoding="UTF-8", xml_declaration=True, standalone=standalone)
