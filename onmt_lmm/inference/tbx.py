"""Reading a termbase in TBX, of 2008 (`termEntry`) or 2019 (`conceptEntry`)."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lxml import etree

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import PathLike, clean
from onmt_lmm.text.language_tags import closeness
from onmt_lmm.text.languages import standard_tag

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_STATUSES = ("administrativeStatus", "normativeAuthorization", "usageStatus")
_RANKS = {"preferred": 0, "deprecated": 2, "superseded": 2, "notrecommended": 2, "obsolete": 2}
_ADMITTED, _BARRED = 1, 2


class _Term(NamedTuple):
    rank: int
    text: str
    line: int


def tbx_terms(
    content: bytes, path: PathLike, sources: Sequence[str], targets: Sequence[str]
) -> Iterator[tuple[int, str, str]]:
    """The line of each source term, the term, and its concept's preferred term in the target."""
    concepts = [*_concepts(content, path)]
    tags = [*dict.fromkeys(tag for concept in concepts for tag in concept)]
    source, target = _languages(tags, path, sources, targets)
    for concept in concepts:
        usable = [term for tag in target for term in concept[tag] if term.rank < _BARRED]
        for term in (term for tag in source for term in concept[tag]) if usable else ():
            yield term.line, term.text, min(usable, key=lambda each: each.rank).text


def _concepts(content: bytes, path: PathLike) -> Iterator[dict[str, list[_Term]]]:
    names = "{*}termEntry", "{*}conceptEntry"
    try:
        for _, entry in etree.iterparse(io.BytesIO(content), tag=names, resolve_entities=False):
            concept = defaultdict(list)
            for section in entry.iter("{*}langSet", "{*}langSec"):
                tag = standard_tag(section.get(_XML_LANG) or section.get("lang", ""))
                for term in section.iter("{*}term"):
                    if text := clean("".join(term.itertext())):
                        concept[tag].append(_Term(_rank(term), text, term.sourceline))
            entry.clear()
            yield concept
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path} cannot be read as TBX: {error}") from error


def _rank(term: etree._Element) -> int:
    notes = term.getparent().iter("{*}termNote", "{*}usageStatus")
    own = (n for n in notes if n.get("type", etree.QName(n).localname) in _STATUSES)
    status = clean(" ".join(note.text or "" for note in own)).lower()
    return next((rank for name, rank in _RANKS.items() if name in status), _ADMITTED)


def _languages(
    tags: list[str], path: PathLike, *wanted: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The tags of each side. Of two languages, the second needs no name, and by default is last."""

    def nearness(tag: str, side: int) -> int:
        return max((closeness(tag, language) for language in wanted[side]), default=0)

    source, target = (
        sorted(
            (t for t in tags if nearness(t, n) > nearness(t, 1 - n)), key=lambda t: -nearness(t, n)
        )
        for n in (0, 1)
    )
    rest = [tag for tag in tags if tag not in source + target]
    languages = [*dict.fromkeys(tag.partition("-")[0] for tag in rest)]
    unnamed = [side for side, own in enumerate((source, target)) if not own]
    if unnamed and (len(languages) != len(unnamed) or (1 in unnamed and wanted[1])):
        model = " to ".join(", ".join(side) or "an unnamed language" for side in wanted)
        raise InputError(
            f"{path} has terms in {', '.join(tags) or 'no language'}, and the model translates "
            f"from {model}. Export the termbase with just the model's two languages."
        )
    for side, language in zip(unnamed, languages):
        (source, target)[side].extend(tag for tag in rest if tag.partition("-")[0] == language)
    return source, target
