"""Reads pairs from a tab-separated file, in which a row is a line and quotation marks are text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import mode

from onmt_lmm.corpora.bitext import Row
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import clean, raw_lines

_SAMPLE = 100  # The layout is taken from this many rows.
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_HEADINGS = [("source", "target"), ("src", "tgt"), ("src", "trg"), ("source", "translation")]


def as_cell(text: str) -> str:
    """Adds the apostrophe that keeps a spreadsheet from running a text as a formula."""
    return "'" * text.startswith(("=", "+", "-", "@")) + text


def read_tsv(path: Path, languages: Sequence[str], columns: Sequence[int] | None) -> Iterator[Row]:
    lines = enumerate(raw_lines(path), 1)
    rows = ((number, _fields(line)) for number, line in lines if clean(line))
    if not (sample := list(islice(rows, _SAMPLE))):
        return
    width = (
        mode(len(fields) for _, fields in sample if fields[1:])
        if any(f[1:] for _, f in sample)
        else 1
    )
    start = next(n for n, (_, fields) in enumerate(sample) if len(fields) >= min(width, 2))
    always_quoted = all(
        _QUOTED.fullmatch(field) for _, fields in sample for field in fields if field
    )
    names = [field.strip('"').lower() for field in sample[start][1]]
    headings = [[language.lower() for language in languages], *_HEADINGS]
    named = next(([*map(names.index, pair)] for pair in headings if {*pair} <= {*names}), None)
    if named:
        sample, width = sample[start + 1 :], len(names)
    if width < 2:
        raise InputError(f"{path} has no tab between two sentences. Give a TSV, or two text files.")
    source, target = [n - 1 for n in columns or ()] or named or _unnamed(path, languages, width)
    if max(source, target) >= width:
        raise InputError(f"-columns names column {max(source, target) + 1}, and {path} has {width}")

    def text(field: str) -> str:
        """A spreadsheet doubles the quotation marks inside a field, and then quotes the field."""
        quoted = (always_quoted or '""' in field[1:-1]) and _QUOTED.fullmatch(field)
        return clean(field[1:-1].replace('""', '"')) if quoted else field

    for number, fields in chain(sample, rows):
        if len(fields) > width:
            yield Row(number, fields[0], " ".join(fields[1:]), malformed=True)
        else:
            fields += [""] * (width - len(fields))
            yield Row(number, text(fields[source]), text(fields[target]))


def _fields(line: str) -> list[str]:
    return list(map(clean, line.rstrip().split("\t")))


def _unnamed(path: Path, languages: Sequence[str], width: int) -> list[int]:
    """The source comes first, unless the file's name has the languages the other way round."""
    if width > 2:
        raise InputError(
            f"{path} has {width} columns and no heading of {' and '.join(languages)}."
            " Give the source's and the target's, as in -columns 1 2."
        )
    source, target = map(re.escape, languages)
    return (
        [1, 0] if re.search(rf"(?i)(?<![a-z]){target}[-_.]{source}(?![a-z])", path.name) else [0, 1]
    )
