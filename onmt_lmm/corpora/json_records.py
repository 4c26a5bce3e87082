"""Reads JSON lines, or one JSON list, as a table whose headings are the records' keys."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from onmt_lmm.corpora.bitext import CONTROLS
from onmt_lmm.corpora.columns import SAMPLE, Record, UnknownColumns
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import clean, raw_lines, read_bytes


def looks_like_json(lines: Sequence[str]) -> bool:
    """Whether they are JSON lines."""
    records = [r for r in map(_parsed, lines) if (r and isinstance(r, dict)) or _fields(r)]
    return 0 < len(records) >= len(lines) / 2


def _parsed(line: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(line)
    return None


def _fields(record: Any, outer: str = "") -> dict[str, str]:
    """Returns each string under its keys joined by dots, such as `translation.en`."""
    if isinstance(record, str) and outer:
        return {outer[1:]: clean(record.translate(CONTROLS))}
    if isinstance(record, list) and not outer:
        record = dict(enumerate(record, 1))
    parts = record.items() if isinstance(record, dict) else ()
    return dict(chain.from_iterable(_fields(v, f"{outer}.{k}").items() for k, v in parts))


def json_table(path: Path, head: Sequence[str]) -> tuple[list[str], Iterator[Record]]:
    """Returns the keys and the rows. `head` is the file's first lines, less the blank ones."""
    records = _lines(path) if not head or (head[1:] and looks_like_json(head)) else _items(path)
    sample = list(islice(records, SAMPLE))
    keys = list(dict.fromkeys(key for _, record, _ in sample for key in _fields(record)))

    def rows() -> Iterator[Record]:
        for line, record, text in chain(sample, records):
            if record is None:  # A row that is wider than the table is dropped as malformed.
                yield line, [clean(text), *[""] * len(keys)]
            else:
                fields = _fields(record)
                yield line, [fields.get(key, "") for key in keys]

    return keys, rows()


def _lines(path: Path) -> Iterator[tuple[int, Any, str]]:
    lines = enumerate(raw_lines(path, cut=True), 1)
    return ((number, _parsed(line), line) for number, line in lines if line.strip())


def _items(path: Path) -> Iterator[tuple[int, Any, str]]:
    """The records of a list, of `{"data": [...]}`, or of a list for each column."""
    content = read_bytes(path)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is neither JSON nor JSON lines: {error}") from error
    document = _as_list(document)
    if isinstance(document, dict):
        lists = {
            k: own for k, v in document.items() if isinstance(own := _as_list(v), list) and own
        }
        tables = [own for own in lists.values() if isinstance(own[0], (dict, list))]
        if tables[1:] or (not tables and len({*map(len, lists.values())}) > 1):
            raise UnknownColumns(
                f"{path} holds several lists ({', '.join(lists)}), and no one table"
            )
        by_column = [dict(zip(lists, row)) for row in zip(*lists.values())]
        document = tables[0] if tables else by_column if len(lists) > 1 else [document]
    for number, record in enumerate(document if isinstance(document, list) else (), 1):
        yield number, record, ""


def _as_list(value: Any) -> Any:
    """pandas writes a list as an object whose keys are the rows' numbers."""
    return (
        [*value.values()] if isinstance(value, dict) and all(map(str.isdecimal, value)) else value
    )
