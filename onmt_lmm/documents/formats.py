"""Which format a file has, by its suffix."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from pathlib import PurePath
from typing import Callable

from onmt_lmm.documents.docx import translate_docx
from onmt_lmm.documents.html import declared_encoding, read_html
from onmt_lmm.documents.markdown import read_markdown
from onmt_lmm.documents.po import translate_po
from onmt_lmm.documents.segments import Reader, Translator, translate_texts
from onmt_lmm.documents.subtitles import read_srt, read_vtt
from onmt_lmm.documents.xliff import translate_xliff
from onmt_lmm.errors import InputError

_BOM = "\ufeff"


def _translate_text(read: Reader | None, data: bytes, translate: Translator) -> bytes:
    """The translation has the file's encoding, byte order mark and line endings."""
    encoding = declared_encoding(data) if read is read_html else "utf-8"
    try:
        text = data.decode(encoding)
    except LookupError as error:
        raise InputError(f"its charset, {encoding}, is not known.") from error
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"line {line} is not {encoding.upper()} text.") from error
    if "\0" in text:
        raise InputError("it is not UTF-8 text: it holds a NUL byte, as UTF-16 does.")
    newline = re.search(r"\r\n?|\n|$", text)[0] or "\n"  # type: ignore[index]
    texts = [re.sub(r"\r\n?", "\n", text.removeprefix(_BOM))]
    (found,) = translate_texts(read, texts, translate) if read else translate.plain(texts)
    translation = found.text.replace("\n", newline)
    return (_BOM * text.startswith(_BOM) + translation).encode(encoding, "xmlcharrefreplace")


_FORMATS: dict[Sequence[str], Callable[[bytes, Translator], bytes]] = {
    (".txt", ".text"): partial(_translate_text, None),
    (".po", ".pot"): translate_po,
    (".xlf", ".xliff"): translate_xliff,
    (".srt",): partial(_translate_text, read_srt),
    (".vtt",): partial(_translate_text, read_vtt),
    (".html", ".htm", ".xhtml"): partial(_translate_text, read_html),
    (".md", ".markdown"): partial(_translate_text, read_markdown),
    (".docx",): translate_docx,
}
SUFFIXES = {suffix: each for suffixes, each in _FORMATS.items() for suffix in suffixes}


def suffix_of(name: str, given: str | None = None) -> str:
    """The suffix that chooses a file's format. A compressor's is passed over."""
    suffix = PurePath(re.sub(r"\.(?:gz|bz2|xz)$", "", name)).suffix
    if (suffix := f".{given}" if given else suffix.lower()) not in SUFFIXES:
        raise InputError(f"{name}: its suffix is none of {' '.join(SUFFIXES)}.")
    return suffix


def translate_document(name: str, suffix: str, data: bytes, translate: Translator) -> bytes:
    try:
        return SUFFIXES[suffix](data, translate)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
