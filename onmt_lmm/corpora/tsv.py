"""Reads pairs from a tab-separated file, as a script or a spreadsheet writes it."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile, islice
from pathlib import Path
from statistics import mode

from onmt_lmm.corpora.bitext import Row
from onmt_lmm.corpora.identification import standard_tag
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import clean, raw_lines
from onmt_lmm.text.words import has_letter

_SAMPLE, _TOP = 10_000, 10  # the lines that tell the layout, and those that may be its heading
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"(?:(?:[^"\n]|"")*|(?:[^"\t]|"")*)"(?![^\t\n])')
_HEADINGS = [("source", "target"), ("src", "tgt"), ("src", "trg"), ("source", "translation")]

_Record = tuple[int, list[str]]  # a row's line, and its cells up to the last that has text


def as_cell(text: str) -> str:
    """Adds the apostrophe that keeps a spreadsheet from running a text as a formula."""
    return "'" * text.startswith(("=", "+", "-", "@")) + text


def read_tsv(path: Path, languages: Sequence[str], columns: Sequence[int] | None) -> Iterator[Row]:
    """`columns` are the source's and the target's, counted from 1."""
    records = _records(path)
    if not (sample := list(islice(records, _SAMPLE))):
        return
    if not (widths := [len(cells) for _, cells in sample if len(cells) > 1]):
        raise InputError(f"{path} has no tab between two sentences. Give a TSV, or two text files.")
    width, named = mode(widths), None
    for place, (_, cells) in enumerate(sample[:_TOP]):
        if named := _heading(cells, languages):
            sample, width = sample[place + 1 :], max(width, len(cells))
            break
    given = [column - 1 for column in columns or ()]
    source, target = given or named or _text_columns(path, sample, width, languages)
    if max(source, target) >= max(width, *widths):
        raise InputError(f"-columns names column {max(source, target) + 1}, and {path} has {width}")
    width = max(width, source + 1, target + 1)
    for line, cells in chain(sample, records):
        if len(cells) > width:
            yield Row(line, cells[0], " ".join(cells[1:]), malformed=True)
        else:
            cells += [""] * (width - len(cells))
            yield Row(line, cells[source], cells[target])


def _records(path: Path) -> Iterator[_Record]:
    """Quotation marks are text, unless all those in the sample are a spreadsheet's quoting."""
    lines = raw_lines(path)
    sample = list(islice(lines, _SAMPLE))
    rest, quoted = _QUOTED_CELL.subn("", "\n".join(sample))
    if len(sample) == _SAMPLE:
        rest = rest[: len(rest) * 9 // 10]  # The sample may end inside a cell.
    every = chain(sample, lines)
    split = (line.split("\t") for line in every)
    rows = _unquoted(every, path) if quoted and '"' not in rest else enumerate(split, 1)
    for line, cells in rows:
        if cells := [*dropwhile(lambda cell: not cell, map(clean, reversed(cells)))]:
            yield line, cells[::-1]


def _unquoted(lines: Iterator[str], path: Path) -> Iterator[_Record]:
    reader = csv.reader(
        (line.replace("\r", " ") + "\n" for line in lines), "excel-tab", strict=True
    )
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        cause = "its cells are quoted as a spreadsheet does, and this row's are not"
        raise InputError(f"{path}, line {start}: {cause} ({error})") from error


def _heading(cells: Sequence[str], languages: Sequence[str]) -> list[int] | None:
    """Returns the source's and the target's column, if these cells name them."""
    names = [standard_tag(cell) for cell in cells]
    bare = [name.partition("-")[0] for name in names]
    for heading in (languages, *_HEADINGS):
        wanted = [standard_tag(name) for name in heading]
        for found in (names, bare):
            if {*wanted} <= {*found}:
                return [found.index(name) for name in wanted]
    return None


def _text_columns(
    path: Path, sample: Sequence[_Record], width: int, languages: Sequence[str]
) -> list[int]:
    """The source comes first, unless the file's name has the languages the other way round."""
    rows = [cells for _, cells in sample if len(cells) == width]
    texts = [
        n for n, cells in enumerate(zip(*rows)) if sum(map(has_letter, cells)) >= len(rows) / 2
    ]
    if len(texts) < 2:
        raise InputError(f"{path} does not have two columns of text")
    if len(texts) > 2:
        raise InputError(
            f"{path} has {width} columns and no heading of {' and '.join(languages)}."
            " Give the source's and the target's, as in -columns 1 2."
        )
    source, target = map(re.escape, languages)
    backwards = re.search(rf"(?i)(?<![a-z]){target}[-_.]{source}(?![a-z])", path.name)
    return texts[:: -1 if backwards else 1]
