"""Splits a TSV or a CSV file into cells, as a script or a spreadsheet has written it."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any

from onmt_lmm.corpora.columns import SAMPLE, Record, UnknownColumns
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import clean, raw_lines

_QUOTED_CELL = re.compile(r'(?<![^\t\n])"(?:(?:[^"\n]|"")*|(?:[^"\t]|"")*)"(?![^\t\n])')
_BARS = " ||| "  # what fast_align and cdec have in place of a tab
_DELIMITERS = "\t;|,"  # The earlier wins a tie, since it is the rarer inside a sentence.


def as_cell(text: str) -> str:
    """Adds the apostrophe that keeps a spreadsheet from running a text as a formula."""
    return "'" * text.startswith(("=", "+", "-", "@")) + text


def looks_like_tsv(lines: Sequence[str]) -> bool:
    return sum("\t" in line or _BARS in line for line in lines) > len(lines) / 2


def csv_share(lines: Sequence[str]) -> float:
    """How many of the lines look like CSV. Prose has its commas before a space or in a number."""
    prose_free = [re.sub(r"[;|,] |(?<=\d),(?=\d)", " ", line) for line in lines]
    return max(_regularity(prose_free, each) for each in _DELIMITERS)


def tsv_records(path: Path) -> Iterator[Record]:
    """Quotation marks are text, unless all those in the sample are a spreadsheet's quoting."""
    lines = raw_lines(path)
    sample = list(islice(lines, SAMPLE))
    rest, quoted = _QUOTED_CELL.subn("", "\n".join(sample))
    if len(sample) == SAMPLE:
        rest = rest[: len(rest) * 9 // 10]  # The sample may end inside a cell.
    every, tabs, bars = chain(sample, lines), *(sum(d in s for s in sample) for d in ("\t", _BARS))
    if any(map(clean, sample)) and not (tabs or bars):
        raise InputError(f"{path} has no tab between two sentences. Give a TSV, or two text files.")
    if quoted and '"' not in rest and tabs >= bars:
        yield from _cleaned(_unquoted(every, "\t", path))
    else:
        split = (line.split("\t" if tabs >= bars else _BARS) for line in every)
        yield from _cleaned(enumerate(split, 1))


def csv_records(path: Path) -> Iterator[Record]:
    """The delimiter is the one that gives the most rows of equal width.

    `csv.Sniffer` goes by how often a character is in each line, which sentences defeat.
    """
    lines = raw_lines(path)
    sample = list(islice(lines, SAMPLE))
    if sample and re.fullmatch("sep=.", sample[0]):  # This line is a hint to Excel.
        sample[0] = ""
    shares = {each: _regularity(sample, each) for each in _DELIMITERS}
    delimiter = max(shares, key=shares.__getitem__)
    if shares[delimiter] <= 0.5 and any(map(clean, sample)):
        raise UnknownColumns(
            f"{path} is not CSV with a source and a target: its rows have one cell, or differ in"
            " their number of cells. A cell that holds a comma needs quotation marks around it."
        )
    if delimiter == "\t":
        yield from tsv_records(path)
    else:
        yield from _cleaned(_unquoted(chain(sample, lines), delimiter, path))


def _reader(lines: Iterable[str], delimiter: str, strict: bool) -> Any:
    text = (line.replace("\r", " ") + "\n" for line in lines)
    return csv.reader(text, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=strict)


def _regularity(lines: Sequence[str], delimiter: str) -> float:
    """Returns the share of the rows that have the commonest width above 1."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):  # With the wrong delimiter, a quoted cell may never end.
        for cells in _reader(filter(str.strip, lines), delimiter, strict=False):
            widths[len(cells)] += 1
    return max((n / sum(widths.values()) for width, n in widths.items() if width > 1), default=0)


def _unquoted(lines: Iterable[str], delimiter: str, path: Path) -> Iterator[Record]:
    reader, start = _reader(lines, delimiter, strict=True), 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        cause = "this row's cells are not quoted as a spreadsheet quotes them"
        raise InputError(f"{path}, line {start}: {cause} ({error})") from error


def _cleaned(records: Iterable[Record]) -> Iterator[Record]:
    """Leaves out blank rows, and the blank cells at the end of a row."""
    for line, cells in records:
        if cells := [*dropwhile(lambda cell: not cell, map(clean, reversed(cells)))]:
            yield line, cells[::-1]
