"""Gettext catalogues. An empty entry is translated and marked fuzzy, and the others are kept."""

from __future__ import annotations

import gettext
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from translate.lang.data import get_language
from translate.storage import pypo

from onmt_lmm.documents.segments import Kind, Mark, Piece, Translator, marked, written
from onmt_lmm.errors import InputError

_PRINTF = (
    r"%(?:\d+\$|\(\w+\))?[-+#0']{0,5}(?:\d+|\*)?(?:\.(?:\d+|\*))?"
    r"(?:<PRI\w+>|(?:hh?|ll?|[Lzjt])?[a-zA-Z@])"
)
_BRACES = r"\{\{[^{}]*\}\}|\{\{|\}\}|[$%#]?\{[^{}]*\}"
# Line breaks, tabs, printf's directives, Qt's, names in braces and a shell's variables
_MARKUP = re.compile(rf"[\n\r\t]|%%|{_PRINTF}|%L?\d+|{_BRACES}|\$[A-Za-z_]\w*")
# The signs that stand for themselves only when doubled, under the flags that say so
_DOUBLED = {
    "%": ("c", "objc", "python", "php", "javascript", "perl", "ruby", "go", "java-printf"),
    "{}": ("python-brace", "csharp", "rust"),
}
_COUNT = re.compile(r"%[^a-zA-Z(]*[hljz]*[diu]|\W*(?:n|num|number|count|total)\b.*")


def translate_po(data: bytes, translate: Translator) -> bytes:
    try:
        catalogue = pypo.pofile(data.replace(b"\r\n", b"\n"))  # It cannot read a mixture.
    except (ValueError, LookupError) as error:
        raise InputError(f"it is not a gettext catalogue: {error}.") from error
    # The parser drops a last entry that is cut short.
    entries = [unit for unit in catalogue.units if unit.msgid and not unit.isobsolete()]
    if len(re.findall(rb"^\s*msgid\s", data, re.M)) > len(entries):
        raise InputError("its last entry has no msgstr.")
    if not entries:
        raise InputError("it has no entry.")
    catalogue.encoding = "utf-8"
    catalogue.updateheader(add=True, Content_Type="text/plain; charset=UTF-8")
    if translate.language and not catalogue.gettargetlanguage():
        catalogue.settargetlanguage(translate.language.replace("-", "_"))
    units = [unit for unit in entries if unit.source and not any(_forms(unit.target))]
    counts = _counts(catalogue) if any(unit.hasplural() for unit in units) else []
    segments = [[*_segments(unit, counts)] for unit in units]
    found = iter(translate([segment for forms in segments for segment in forms]))
    for unit, forms in zip(units, segments):
        texts = [written(next(found).pieces, partial(_escaped, unit)) for _ in forms]
        unit.target = texts if unit.hasplural() else texts[0]
        unit.markfuzzy()
    return bytes(catalogue).replace(b"\n", b"\r\n" if b"\r\n" in data else b"\n")


def _forms(text: Any) -> list[str]:
    return [*map(str, getattr(text, "strings", [text or ""]))]


def _escaped(unit: Any, text: str) -> str:
    for signs, flags in _DOUBLED.items():
        if any(unit.hastypecomment(f"{flag}-format") for flag in flags):
            text = re.sub(f"[{signs}]", r"\g<0>\g<0>", text)
    return text


def _counts(catalogue: Any) -> list[int]:
    """For each of the language's plural forms, a number that takes it."""
    size, rule = catalogue.getheaderplural()
    if not (size and rule):
        language = catalogue.gettargetlanguage() or ""
        if not (known := get_language(language) or get_language(re.split("[-_@]", language)[0])):
            raise InputError("it has plurals. Give it a Plural-Forms or a Language header.")
        _, size, rule = known
        catalogue.updateheaderplural(size, rule)
    try:
        form = gettext.c2py(rule)
        numbers = {form(number): number for number in (0, *range(200, 0, -1))}
        # With one form for all numbers, the source's plural is the better text.
        return [numbers.get(n, 2) for n in range(min(int(size), 9))] if int(size) > 1 else [2]
    except (ValueError, ZeroDivisionError) as error:
        raise InputError(f"its Plural-Forms cannot be read: {error}.") from error


def _segments(unit: Any, counts: list[int]) -> Iterator[list[Piece]]:
    for count in counts if unit.hasplural() else [1]:
        pieces = [*marked(_forms(unit.source)[0 if count == 1 else -1], _MARKUP)]
        marks = [piece for piece in pieces if isinstance(piece, Mark)]
        numbers = [mark for mark in marks if _COUNT.fullmatch(mark.value)] or marks
        if unit.hasplural() and len(numbers) == 1:
            numbers[0].example = str(count)
        for mark in marks:
            mark.kind = Kind.BREAK if mark.value.isspace() else mark.kind
        yield pieces
