"""Word documents. The parts that hold paragraphs are rewritten, and the others are copied."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from itertools import groupby
from typing import NamedTuple

from lxml import etree
from lxml.etree import _Element as Element

from onmt_lmm.documents.segments import Kind, Mark, Piece, Translator, parse_xml, xml_bytes
from onmt_lmm.errors import InputError

LARGEST_UNPACKED = 200_000_000  # bytes
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WITH_TEXT = re.compile(r"word/(?:document|header|footer|footnotes|endnotes|comments)\d*\.xml")
_CODE_STYLE = re.compile(rb'Style w:val="[^"]*(?:Code|Verbatim|Preformatted)')
_CONTAINERS = {"hyperlink", "ins", "moveTo", "smartTag", "customXml", "sdt", "sdtContent"}
_PROPERTIES = {"pPr", "rPr", "smartTagPr", "customXmlPr", "sdtPr", "sdtEndPr"}
_CACHED = {"proofErr", "lastRenderedPageBreak", "softHyphen"}  # These were of the source's words.
_KINDS = {
    **dict.fromkeys(("tab", "ptab", "br", "cr", "fldChar", "instrText"), Kind.BREAK),
    **dict.fromkeys(("fldSimple", "oMath", "sym", "t"), Kind.WORD),
    **dict.fromkeys(("bookmarkStart", "commentRangeStart"), Kind.OPEN),
    **dict.fromkeys(("bookmarkEnd", "commentRangeEnd"), Kind.CLOSE),
}


class _Item(NamedTuple):
    element: Element
    run: Element | None = None  # that it stood in


class _Scope(NamedTuple):
    """Where a translation's text goes, and the run whose formatting it takes."""

    parent: Element  # None, in a mark, for the one that it stands in
    run: Element | None


def translate_docx(data: bytes, translate: Translator) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(info.file_size for info in archive.infolist()) > LARGEST_UNPACKED:
                raise InputError(f"it unpacks to more than {LARGEST_UNPACKED // 10**6} MB.")
            parts = {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"it is not a Word document: {error}.") from error
    roots = {name: parse_xml(part) for name, part in parts.items() if _WITH_TEXT.fullmatch(name)}
    if not any(root.tag == f"{_W}document" for root in roots.values()):
        raise InputError("it is not a Word document, or was saved as Strict Open XML.")
    every = (paragraph for root in roots.values() for paragraph in root.iter(f"{_W}p"))
    paragraphs = [each for each in every if not _is_code(each.find(f"{_W}pPr"))]
    read = [_read(paragraph) for paragraph in paragraphs]
    for (scope, _), found in zip(read, translate([pieces for _, pieces in read])):
        if found.sentences:
            _write(scope, found.pieces)
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, xml_bytes(roots[name]) if name in roots else part)
    return output.getvalue()


def _name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def _is_code(properties: Element | None) -> bool:
    return properties is not None and bool(_CODE_STYLE.search(etree.tostring(properties)))


def _items(parent: Element) -> Iterator[_Item]:
    for child in parent:
        for item in (
            [_Item(each, child) for each in child] if child.tag == f"{_W}r" else [_Item(child)]
        ):
            if _name(item.element) not in _PROPERTIES | _CACHED:
                yield item


def _format(item: _Item) -> str | None:
    """What makes a run of text look different from another. Anything but text has None."""
    if item.run is None or _name(item.element) not in ("t", "noBreakHyphen"):
        return None
    if _is_code(item.run.find(f"{_W}rPr")):
        return None
    properties = (each for each in item.run.iterfind(f"{_W}rPr//*") if _name(each) != "lang")
    return repr([(each.tag, sorted(each.attrib.items())) for each in properties])


def _read(parent: Element) -> tuple[_Scope, list[Piece]]:
    """The commonest formatting needs no marks, so runs that Word split for no reason join again."""
    items = [*_items(parent)]
    sizes, runs = Counter[str](), {}
    for item in items:
        if key := _format(item):
            sizes[key] += len(item.element.text or "")
            runs[key] = item.run
    usual = max(sizes, key=sizes.__getitem__, default="")
    pieces: list[Piece] = []
    for key, group in groupby(_with_fields_whole(items), lambda some: _format(some[0])):
        if key:
            text = "".join((e.text or "") if _name(e) == "t" else "\u2011" for ((e, _),) in group)
            pieces += [text] if key == usual else _enclosed(_Scope(None, runs[key]), [text])
            continue
        for some in group:
            element, name = some[0].element, _name(some[0].element)
            if name in _CONTAINERS and element.find(f".//{_W}dataBinding") is None:
                pieces += _enclosed(*_read(element))
            elif element.get(f"{_W}name") != "_GoBack":
                kind = Kind.WORD if some[1:] else _KINDS.get(name, Kind.OBJECT)
                pieces.append(Mark(kind, some, element.get(f"{_W}id")))
    return _Scope(parent, runs.get(usual)), pieces


def _with_fields_whole(items: list[_Item]) -> Iterator[list[_Item]]:
    """Word computes a field's text anew, so that stays as it is. A link's is translated."""
    field: list[_Item] = []
    depth = 0
    for item in items:
        step = {"begin": 1, "end": -1}.get(item.element.get(f"{_W}fldCharType"), 0)
        field.append(item)
        if not (depth := max(0, depth + step)):
            is_link = any("HYPERLINK" in (each.element.text or "") for each in field)
            yield from [[each] for each in field] if is_link else [field]
            field = []
    yield from ([each] for each in field)


def _enclosed(scope: _Scope, pieces: list[Piece]) -> list[Piece]:
    return [Mark(Kind.OPEN, scope, scope), *pieces, Mark(Kind.CLOSE, scope, scope)]


def _write(paragraph: _Scope, pieces: list[Piece]) -> None:
    scopes = [_emptied(paragraph, paragraph)]
    for piece in pieces:
        parent, run = scopes[-1]
        if isinstance(piece, str):
            text = etree.SubElement(_new_run(parent, run), f"{_W}t")
            text.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
            text.text = piece
        elif not isinstance(piece.value, _Scope):
            for element, own in piece.value:  # It is moved, since a text box in it has paragraphs.
                (parent if own is None else _new_run(parent, own)).append(element)
        elif piece.kind is Kind.OPEN:
            scopes.append(_emptied(piece.value, scopes[-1]))
        else:
            scopes.pop()


def _emptied(scope: _Scope, outer: _Scope) -> _Scope:
    """A container, with only its properties and at the end of the outer one."""
    if scope.parent is None:
        return _Scope(outer.parent, scope.run)
    scope.parent[:] = [child for child in scope.parent if _name(child) in _PROPERTIES]
    if scope is not outer:
        outer.parent.append(scope.parent)
    return scope


def _new_run(parent: Element, like: Element | None) -> Element:
    run = etree.SubElement(parent, f"{_W}r")
    run.extend([] if like is None else map(deepcopy, like.iterchildren(f"{_W}rPr")))
    return run
