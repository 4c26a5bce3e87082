"""XLIFF 1.2. A unit with no translation gets one, marked for review and with its confidence."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy

from lxml import etree
from lxml.etree import _Element as Element

from onmt_lmm.documents.segments import Kind, Mark, Piece, Translator, parse_xml, xml_bytes
from onmt_lmm.errors import InputError
from onmt_lmm.inference.confidence import Rated

# The codes that stand for a tag of the original, and pair by their ids
_CODES = {"bx": Kind.OPEN, "bpt": Kind.OPEN, "ex": Kind.CLOSE, "ept": Kind.CLOSE}
_UNTRANSLATED = ("new", "needs-translation")


def translate_xliff(data: bytes, translate: Translator) -> bytes:
    root = parse_xml(data)
    if etree.QName(root).localname != "xliff" or not root.get("version", "").startswith("1."):
        raise InputError("it is not XLIFF 1.2.")
    for file in root.iterchildren("{*}file"):
        if translate.language and not file.get("target-language"):
            file.set("target-language", translate.language)
    sources = [_source(unit) for unit in root.iter("{*}trans-unit") if _is_wanted(unit)]
    found = translate([[*_pieces(source)] for source in sources], rate=True)
    for source, (pieces, sentences) in zip(sources, found):
        target = source.getparent().find("{*}target")
        if target is None:
            target = _added(source, "target")
        target.text, target[:] = None, []
        target.set("state", "needs-review-translation")
        target.set("state-qualifier", "mt-suggestion")
        _fill(target, pieces)
        for sentence in reversed(sentences):
            note = _added(target, "note")
            note.attrib.update({"from": "onmt-lmm", "annotates": "target"})
            note.text = _confidence(sentence)
    return xml_bytes(root)


def _source(unit: Element) -> Element:
    """A target has to follow the source's segments, where it has them."""
    if not (found := [*unit.iterchildren("{*}source", "{*}seg-source")]):
        raise InputError(f"line {unit.sourceline}: a trans-unit has no source.")
    return found[-1]


def _is_wanted(unit: Element) -> bool:
    asked = (each.get("translate") for each in (unit, *unit.iterancestors()))
    if next(filter(None, asked), "yes") == "no" or unit.get("approved") == "yes":
        return False
    source, target = _text(_source(unit)), unit.find("{*}target")
    if target is None or not (_text(target) or target.find("{*}x") is not None):
        return bool(source)
    return _text(target) == source and target.get("state") in _UNTRANSLATED


def _text(element: Element) -> str:
    return "".join(element.itertext()).strip()


def _pieces(parent: Element) -> Iterator[Piece]:
    yield from _lines(parent, parent.text)
    for child in parent:
        name = etree.QName(child).localname if isinstance(child.tag, str) else ""
        if name in ("g", "mrk") and child.get("mtype") != "protected":
            yield from [Mark(Kind.BREAK, None)] * (child.get("mtype") == "seg")
            yield Mark(Kind.OPEN, child, child)
            yield from _pieces(child)
            yield Mark(Kind.CLOSE, None, child)
        else:
            kind = Kind.BREAK if child.get("ctype") == "lb" else _CODES.get(name, Kind.WORD)
            yield Mark(kind, child, child.get("rid") or child.get("id"))
        yield from _lines(parent, child.tail)


def _lines(parent: Element, text: str | None) -> Iterator[Piece]:
    """Under xml:space="preserve", a line break is part of the text."""
    kept = parent.xpath("ancestor-or-self::*/@xml:space")[-1:] == ["preserve"]
    for line in (text or "").splitlines(keepends=True):
        yield line
        yield from [Mark(Kind.BREAK, None)] * kept


def _fill(parent: Element, pieces: list[Piece]) -> None:
    for piece in pieces:
        if isinstance(piece, str) and len(parent):
            parent[-1].tail = (parent[-1].tail or "") + piece
        elif isinstance(piece, str):
            parent.text = (parent.text or "") + piece
        elif piece.value is None:
            parent = parent.getparent() if piece.kind is Kind.CLOSE else parent
        elif isinstance(piece.name, Element):
            parent = etree.SubElement(parent, piece.value.tag, piece.value.attrib)
        else:
            parent.append(deepcopy(piece.value))
            parent[-1].tail = None


def _added(before: Element, name: str) -> Element:
    """A new element after another, and indented as that is."""
    before.addnext(new := before.makeelement(etree.QName(etree.QName(before).namespace, name)))
    new.tail, before.tail = before.tail or new.tail, before.getparent().text
    return new


def _confidence(sentence: Rated) -> str:
    words = (f"{word.text.strip()} {word.confidence:.2f}" for word in sentence.words)
    return f"Confidence {sentence.confidence:.2f}: " + " | ".join(filter(str.isprintable, words))
