"""Reads a translation memory in TMX one unit at a time, so that it may be of any size.

Translate Toolkit's reader holds the whole tree and takes formatting codes for text, so this uses
lxml, which it is built on.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import regex
from lxml import etree
from xopen import xopen

from onmt_lmm.corpora.bitext import CONTROLS, NoPairs, Row
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.languages import is_unspaced
from onmt_lmm.text.files import clean
from onmt_lmm.text.language_tags import closest
from onmt_lmm.text.languages import standard_tag

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_CHUNK = 65_536
# The last form is U+FFFE and U+FFFF as their bytes in UTF-8.
_MAYBE_FORBIDDEN = re.compile(
    r"&#(x[0-9a-fA-F]{1,8}|[0-9]{1,8});|[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|\xef\xbf[\xbe\xbf]"
)
_WIDE_UNITS = {
    b"\xff\xfe": "utf-16-le",
    b"<\0": "utf-16-le",
    b"\xfe\xff": "utf-16-be",
    b"\0<": "utf-16-be",
}

# These elements hold the original document's formatting codes, and none of its text.
_CODES = ("bpt", "ept", "it", "ph", "ut")
_STYLE = re.compile(
    r"(?i)</?(a|b|i|u|s|g|cf|em|font|rpr|span|strong|su[bp]|bold|italic|underlined?)\b"
)
_BLOCK = re.compile(r"(?i)</?(br|p|div|li|t[dhr]|h\d|tab)\b|\\(par|line|tab|n)\b")
_GAP = "\ufdd0"  # This noncharacter stands for a code that may part two words.
_BETWEEN_WORDS = regex.compile(
    rf"(?<=([^\s{_GAP}\p{{Ps}}\p{{Pi}}'’\-])){_GAP}+(?=([\w\p{{Pi}}¿¡]))"
)


def read_tmx(path: Path, languages: Sequence[str]) -> Iterator[Row]:
    seen: set[str] = set()
    paired = False
    for unit in _units(path):
        segments = list(unit.iter("{*}seg"))
        variants = (segment.getparent() for segment in segments)
        tags = [v.get(_XML_LANG) or v.get("lang", "") for v in variants]  # TMX 1.1 has `lang`.
        places = [closest(tags, languages, side) for side in (0, 1)]
        source, target = ("" if n is None else _text(segments[n]) for n in places)
        paired = paired or bool(source and target)
        seen.update(tags)
        yield Row(unit.sourceline, source, target)
    if seen and not paired:
        present = ", ".join(sorted({*map(standard_tag, seen)}))
        raise NoPairs(
            f"{path} has no unit in both {' and '.join(languages)}. Its languages: {present}"
        )


def _units(path: Path) -> Iterator[etree._Element]:
    parser, begun = etree.XMLPullParser(tag="{*}tu", resolve_entities=False), False
    try:
        for chunk in _permitted(path):
            begun = begun or bool(chunk.strip(b" \t\r\n\0\xef\xbb\xbf\xfe\xff"))
            parser.feed(chunk)
            for _, unit in parser.read_events():
                yield unit
                while unit.getprevious() is not None:  # The tree would otherwise keep every unit.
                    del unit.getparent()[0]
        if begun:
            parser.close()
    except Exception as error:  # The parser and each decompressor have exceptions of their own.
        raise InputError(f"{path} cannot be read as TMX: {error}") from error


def _permitted(path: Path) -> Iterator[bytes]:
    """The file's bytes, less the characters that XML forbids and translation tools still write.

    lxml's `recover` would also pass over a file that is cut short. The parser does the decoding:
    Latin-1 only lets a pattern see each byte, as UTF-16 lets it see each pair of bytes.
    """
    with xopen(path, "rb", threads=0) as file:
        units = _WIDE_UNITS.get(file.read(2), "latin-1")
    with xopen(path, "rb", threads=0) as file:
        text = io.TextIOWrapper(file, units, newline="")
        while chunk := text.read(_CHUNK):
            while re.search(r"(&#?\w*|\xef\xbf?)\Z", chunk[-12:]) and (more := text.read(1)):
                chunk += more
            yield _MAYBE_FORBIDDEN.sub(_replacement, chunk).encode(units)


def _replacement(found: re.Match[str]) -> str:
    if not (number := found[1]):
        return CONTROLS.get(ord(found[0][0]), " ")
    return CONTROLS.get(int(number[1:], 16) if number[0] == "x" else int(number), found[0])


def _text(segment: etree._Element) -> str:
    def space(found: regex.Match[str]) -> str:
        return "" if is_unspaced([found[1]]) and is_unspaced([found[2]]) else " "

    for code in list(segment.iter(*(f"{{*}}{name}" for name in _CODES))):
        gap = _GAP * _parts_words(code)
        del code[:]
        code.text = gap
    text = "".join(segment.itertext())
    return clean(_BETWEEN_WORDS.sub(space, text).replace(_GAP, "") if _GAP in text else text)


def _parts_words(code: etree._Element) -> bool:
    """A line break has no space beside it, but nor has a change of style inside a word."""
    native, kind, before = code.text or "", etree.QName(code).localname, code.getprevious()
    if _BLOCK.search(native):
        return True
    if _STYLE.match(native) or _STYLE.match(f"<{code.get('type')}"):
        return False
    follows_end = before is not None and not before.tail and str(before.tag).endswith("ept")
    return kind in ("ph", "ut") or (kind == "bpt" and follows_end)
