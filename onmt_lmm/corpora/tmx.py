"""Reads a translation memory in TMX one unit at a time, so that it may be of any size.

Translate Toolkit's reader holds the whole tree and takes formatting codes for text, so this uses
lxml, which it is built on.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from lxml import etree
from xopen import xopen

from onmt_lmm.corpora.bitext import Row
from onmt_lmm.corpora.identification import standard_tag
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import clean

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These elements hold the original document's formatting codes, and none of its text.
_CODES = [f"{{*}}{name}" for name in ("bpt", "ept", "it", "ph", "ut")]


def read_tmx(path: Path, languages: Sequence[str]) -> Iterator[Row]:
    source, target = map(standard_tag, languages)
    seen: set[str] = set()
    paired = False
    for unit in _units(path):
        for code in unit.iter("{*}ph"):  # It may be a line break, with no space beside it.
            if (code.tail or "")[:1].isalnum():
                code.tail = " " + code.tail
        etree.strip_elements(unit, *_CODES, with_tail=False)
        segments = {}
        for segment in unit.iter("{*}seg"):
            variant = segment.getparent()
            language = variant.get(_XML_LANG) or variant.get("lang", "")  # TMX 1.1 has `lang`.
            segments[standard_tag(language)] = "".join(segment.itertext())
        row = Row(unit.sourceline, _text(segments, source, target), _text(segments, target, source))
        paired = paired or bool(row.source and row.target)
        seen.update(segments)
        yield row
    if not paired:
        present = ", ".join(sorted(seen)) or "none"
        raise InputError(
            f"{path} has no unit in both {source} and {target}. Its languages: {present}"
        )


def _units(path: Path) -> Iterator[etree._Element]:
    try:
        with xopen(path, "rb", threads=0) as file:
            for _, unit in etree.iterparse(file, tag="{*}tu", resolve_entities=False):
                yield unit
                while unit.getprevious() is not None:  # The tree would otherwise keep every unit.
                    del unit.getparent()[0]
    except Exception as error:  # The parser and each decompressor have exceptions of their own.
        raise InputError(f"{path} cannot be read as TMX: {error}") from error


def _text(segments: Mapping[str, str], language: str, other: str) -> str:
    """`en` also matches `en-US`, and the reverse, unless that is the other language of the pair."""
    related = (
        text
        for tag, text in segments.items()
        if tag != other and (tag.startswith(language + "-") or language.startswith(tag + "-"))
    )
    return clean(segments.get(language) or next(related, ""))
