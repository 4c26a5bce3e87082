"""HTML. The text is replaced where it stands, so a fragment stays one and no tag is rewritten."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import partial
from html import escape
from html.parser import HTMLParser
from itertools import accumulate
from typing import Any, NamedTuple

from onmt_lmm.documents.segments import Kind, Mark, Part, Piece, Slot, written

# fmt: off
_PHRASING = {
    "a", "abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font", "i",
    "img", "ins", "kbd", "mark", "math", "q", "s", "samp", "small", "span", "strike", "strong",
    "sub", "sup", "svg", "time", "tt", "u", "var", "wbr",
}
_CODE = {"code", "kbd", "math", "pre", "samp", "script", "style", "svg", "textarea", "tt", "var"}
_VOID = {"area", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "wbr"}
# fmt: on
_TAG = re.compile(r"<(/?)([A-Za-z][^\s/>]*)")
_NOT_FOR_TRANSLATION = re.compile(
    r"""\stranslate\s*=\s*["']?no\b|\sclass\s*=\s*(?:"[^"]*|'[^']*|)\bnotranslate\b""", re.I
)
_BETWEEN_LINKS = re.compile(r"[\s|·•/»›-]*")  # of a menu, which is no sentence
_CHARSET = re.compile(rb"""<meta[^>]+charset\s*=\s*["']?([\w-]+)""", re.I)


class Token(NamedTuple):
    source: str
    piece: Piece


class _Tokeniser(HTMLParser):
    """Notes where each text and each piece of markup begins."""

    def __init__(self) -> None:
        super().__init__()
        self.starts: list[tuple[tuple[int, int], str | None]] = [((1, 0), "")]

    def handle_data(self, data: str) -> None:
        self.starts.append((self.getpos(), data))

    def _markup(self, *_: Any, **__: Any) -> None:
        self.starts.append((self.getpos(), None))

    handle_starttag = handle_endtag = handle_startendtag = _markup
    handle_comment = handle_decl = handle_pi = unknown_decl = _markup


def declared_encoding(data: bytes) -> str:
    return found[1].decode() if (found := _CHARSET.search(data, 0, 1024)) else "utf-8"


def tag_mark(markup: str) -> Mark:
    if not (tag := _TAG.match(markup)):
        return Mark(Kind.OBJECT if markup.startswith("<!--") else Kind.BREAK, markup)
    name = tag[2].lower()
    if name not in _PHRASING:
        return Mark(Kind.BREAK, markup, name)
    if name in _VOID or markup.endswith("/>"):
        return Mark(Kind.OBJECT, markup, name)
    return Mark(Kind.CLOSE if tag[1] else Kind.OPEN, markup, name)


def without_code(tokens: Iterable[Token]) -> Iterator[Token]:
    """With one mark for each element that holds code, or that asks not to be translated."""
    held: list[str] = []
    depth, outer = 0, Mark(Kind.BREAK, "")
    for source, piece in tokens:
        is_tag = isinstance(piece, Mark) and _TAG.match(source) and not source.endswith("/>")
        if is_tag and isinstance(piece, Mark) and piece.name and piece.name not in _VOID:
            step = -1 if source.startswith("</") else 1
            if depth:
                depth += step * (piece.name == outer.name)
            elif step > 0 and (piece.name in _CODE or _NOT_FOR_TRANSLATION.search(source)):
                depth, outer = 1, piece
        if not (depth or held):
            yield Token(source, piece)
            continue
        held.append(source)
        if not depth:
            kind = {Kind.OPEN: Kind.OBJECT if outer.name == "svg" else Kind.WORD}.get(outer.kind)
            yield Token("".join(held), Mark(kind or Kind.BREAK, "".join(held)))
            held = []
    yield Token("".join(held), Mark(Kind.BREAK, "".join(held)))


def _tokens(text: str) -> Iterator[Token]:
    parser = _Tokeniser()
    parser.feed(text)
    parser.close()
    lines = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    places = [lines[line - 1] + column for (line, column), _ in parser.starts]
    for start, end, (_, data) in zip(places, [*places[1:], len(text)], parser.starts):
        yield Token(text[start:end], tag_mark(text[start:end]) if data is None else data)


def read_html(text: str) -> Iterator[Part]:
    write = partial(written, escape=partial(escape, quote=False))
    run: list[Token] = []
    after_link = False
    for source, piece in without_code(_tokens(text)):
        kind, name = (piece.kind, piece.name) if isinstance(piece, Mark) else (None, None)
        if kind is Kind.BREAK or (after_link and (kind, name) == (Kind.OPEN, "a")):
            gap = run.pop().source if after_link and isinstance(run[-1].piece, str) else ""
            yield Slot("".join(each.source for each in run), [each.piece for each in run], write)
            yield gap
            run = []
        if kind is Kind.BREAK:
            yield source
        else:
            run.append(Token(source, piece))
        is_gap = isinstance(piece, str) and _BETWEEN_LINKS.fullmatch(piece)
        after_link = (kind, name) == (Kind.CLOSE, "a") or bool(after_link and is_gap)
