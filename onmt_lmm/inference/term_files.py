"""Reading a glossary as a spreadsheet, OmegaT or a termbase saves it."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from onmt_lmm.errors import InputError
from onmt_lmm.log import note, warn
from onmt_lmm.text.files import PathLike, clean, raw_lines, read_bytes
from onmt_lmm.text.languages import language_code, standard_tag
from onmt_lmm.text.letters import folded

# The words of a heading, by what they mean. Two cells that mean the same are an entry.
_HEADINGS = {
    "source": "source src original quelle origen kaynak zdroj источник",
    "target": "target tgt trg ziel cible destino hedef cíl цель",
    "term": "term terms word words phrase entry headword begriff benennung wort terme mot "
    "término termine termo terim kelime termín pojem slovo termin термин слово όρος",
    "translation": "translation translations equivalent übersetzung traduction traducción "
    "traduzione tradução vertaling çeviri karşılık překlad tłumaczenie перевод μετάφραση",
    "lemma": "lemma lemmas lemme lema лемма",
    "": "text language lang",
}
_OWN_NAMES = (
    "de:deutsch fr:français es:español it:italiano pt:português nl:nederlands tr:türkçe "
    "cs:čeština cs:česky sk:slovenčina pl:polski hu:magyar fi:suomi et:eesti sv:svenska da:dansk "
    "no:norsk ro:română ru:русский uk:українська el:ελληνικά el:greek sw:kiswahili sw:swahili "
    "ar:العربية he:עברית zh:中文 ja:日本語 ko:한국어 en:englisch en:anglais en:inglés en:ingilizce"
)
_MEANINGS = {folded(word): sense for sense, words in _HEADINGS.items() for word in words.split()}
_MEANINGS |= {folded(each[3:]): each[:2] for each in _OWN_NAMES.split()}
_SECOND = {"target", "translation", "lemma"}
_CODE = re.compile(r"([a-z]{2}|[a-z]{3}(?=_[A-Z]))(?:[-_][A-Za-z]{2,4})?")  # de, pt-BR, tur_Latn
# OmegaT starts a comment with #. A hashtag or the heading of a column of numbers is none.
_COMMENT = re.compile(r"\s*#( .*|[^\t,;]*)", re.DOTALL)


class Languages(NamedTuple):
    """A model's, as far as they are known."""

    sources: Sequence[str] = ()
    targets: Sequence[str] = ()


class Entry(NamedTuple):
    place: str  # for an error
    term: str
    lemma: str


class _Row(NamedTuple):
    place: str
    cells: list[str]


def read_terms(path: PathLike, languages: Callable[[], Languages] = Languages) -> Iterator[Entry]:
    if {".tbx", ".xml"} & {*map(str.lower, Path(path).suffixes[-2:])}:
        return _of_termbase(path, languages())
    return _of_table(path)


def _of_termbase(path: PathLike, languages: Languages) -> Iterator[Entry]:
    """A term may stand for several concepts, and nothing here tells which a sentence means."""
    from onmt_lmm.inference.tbx import tbx_terms  # Its libraries are slow to import.

    lemmas: dict[str, str] = {}
    ambiguous = []
    for line, term, lemma in tbx_terms(read_bytes(path), path, *languages):
        if lemmas.setdefault(folded(term), lemma) == lemma:
            yield Entry(f"{path}, line {line}", term, lemma)
        else:
            ambiguous.append(term)
    if ambiguous:
        some = ", ".join([*dict.fromkeys(ambiguous)][:5])
        warn(f"{path}: a term of several concepts takes the lemma of its first: {some}.")


def _of_table(path: PathLike) -> Iterator[Entry]:
    """A term and its lemma are in the columns that a heading names, or else in the first two."""
    rows = [row for row in _rows(path) if any(row.cells) and not _is_comment(row)]
    top = next((n for n, row in enumerate(rows) if sum(map(bool, row.cells)) > 1), 0)
    if rows and (columns := _headed_columns(rows[top])):
        note(f"{rows[top].place} is taken for a heading.")
        rows = rows[top + 1 :]  # A title may stand above it.
    else:
        columns = _first_columns(rows)
    for place, cells in rows:
        term, lemma = ("".join(cells[column : column + 1]) for column in columns)
        if not (term and lemma):
            empty = columns[1 if term else 0] + 1
            raise InputError(f"{place}: not a term, a tab and its lemma. Column {empty} is empty.")
        yield Entry(place, term, lemma)


def _is_comment(row: _Row) -> bool:
    """A spreadsheet gives a comment quotation marks and empty cells."""
    return row.cells[0].startswith("#") and not any(row.cells[1:])


def _rows(path: PathLike) -> Iterator[_Row]:
    kept = ("" if _COMMENT.fullmatch(line) else line for line in raw_lines(path))
    lines = [line.replace("\r", " ") + "\n" for line in kept]
    holding = {mark: sum(mark in line for line in lines) for mark in ";,"}
    mark = "\t" if any("\t" in line for line in lines) else max(holding, key=holding.__getitem__)
    reader, number = csv.reader(lines, delimiter=mark, skipinitialspace=True), 1
    unclosed = "a quotation mark opens a cell, and is not closed."
    try:
        for cells in reader:
            if any("\n" in cell and ("\t" in cell or cell.endswith("\n")) for cell in cells):
                raise InputError(f"{path}, line {number}: {unclosed}")
            yield _Row(f"{path}, line {number}", [*map(clean, cells)])
            number = reader.line_num + 1
    except csv.Error as error:  # The cell has outgrown the library's limit.
        raise InputError(f"{path}, line {number}: {unclosed}") from error


def _first_columns(rows: Sequence[_Row]) -> list[int]:
    """The first two, after any that are empty throughout or only number the rows."""
    first = min((next(n for n, cell in enumerate(r.cells) if cell) for r in rows), default=0)
    numbered = all(row.cells[first].isdecimal() and any(row.cells[first + 2 :]) for row in rows)
    return [first + numbered, first + numbered + 1]


def _headed_columns(row: _Row) -> list[int] | None:
    # Other codes than these would be taken for acronyms and words: EU, IT, cat.
    english = any(cell.lower() in ("en", "eng") for cell in row.cells)
    meanings = (_meaning(cell.lower() if english else cell, english) for cell in row.cells)
    named = {column: meaning for column, meaning in enumerate(meanings) if meaning}
    if len({*named.values()}) < 2:
        return None
    if len(named) > 2:
        headings = ", ".join(row.cells[column] for column in named)
        raise InputError(f"{row.place}: which two of {headings} are meant? Keep only those.")
    first, second = named.values()
    return [*named][:: -1 if first & _SECOND and not second & _SECOND else 1]


def _meaning(cell: str, any_code: bool) -> frozenset[str] | None:
    """What the cell would mean as a heading, unless it has a word that no heading has."""
    if _CODE.fullmatch(cell) or (any_code and len(cell) == 3 and cell not in _MEANINGS):
        return frozenset([standard_tag(cell)]) if _is_language(cell) else None
    words = re.findall(r"[^\W_]+", re.sub(r"\(.*\)", "", cell))
    meanings = [
        _MEANINGS.get(folded(word), standard_tag(word) if _is_language(word, 4) else None)
        for word in words
    ]
    return None if None in meanings else frozenset(filter(None, meanings))


def _is_language(name: str, shortest: int = 2) -> bool:
    from iso639 import is_language

    code = language_code(name)
    return len(name) >= shortest and is_language(code, "pt1")
