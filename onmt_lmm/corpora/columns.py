"""Finds the source and the target among a table's columns, by their headings or their content."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import mode

from onmt_lmm.corpora.bitext import NoPairs, Row
from onmt_lmm.corpora.headings import is_language, names_language, role, subject
from onmt_lmm.errors import InputError
from onmt_lmm.text.language_tags import closest, is_tag, side_of
from onmt_lmm.text.words import has_letter

log = logging.getLogger(__name__)

SAMPLE, _TOP = 10_000, 10  # the rows that tell the layout, and those that may be its heading
Record = tuple[int, list[str]]  # a row's line, and its cells

_IDENTIFIER = re.compile(r"(?=.*(\d|://))[!-~]*")  # such as doc7_s12, a date and time, or a URL


class UnknownColumns(InputError):
    """A table in which no source and target can be told, and which may be no corpus at all."""


@dataclass(frozen=True)
class ColumnReader:
    path: Path
    languages: Sequence[str]
    given: Sequence[str] | None  # the source's and the target's heading, or number from 1
    needs_heading: bool = False

    def rows(self, records: Iterator[Record], keys: Sequence[str] = ()) -> Iterator[Row]:
        """`keys` are the headings of a format that keeps them apart from its rows."""
        if not (sample := list(islice(records, SAMPLE))):
            return
        width = len(keys) or mode([len(cells) for _, cells in sample if len(cells) > 1] or [1])
        table = _Sample(sample, width)
        keyed = bool(keys)
        if not keyed and (place := self._heading_place(sample, table)) is not None:
            keys, sample = sample[place][1], sample[place + 1 :]
            if not sample:
                return
            table = _Sample(sample, width := max(width, len(keys)))
        columns = (
            self._given(keys, keyed, sample) if self.given else self._chosen(keys, keyed, table)
        )
        width = max(width, max(columns) + 1)
        tags = [] if self.given or not all(map(is_tag, self.languages)) else table.tags
        if len(tags) == 2 and None in self._by_language(keys, table.candidates):
            yield from self._tagged(chain(sample, records), width, columns, tags)
        else:
            yield from (_row(record, width, columns) for record in chain(sample, records))

    def _heading_place(self, sample: Sequence[Record], table: _Sample) -> int | None:
        """A title may stand above a heading that names both sides. Any other heading is first."""
        asked = {name for name in self.given or () if not name.isdecimal()}
        for place, (_, cells) in enumerate(sample[:_TOP]):
            if (asked and asked <= {*cells}) or None not in self._named(cells, table):
                return place
        full = (n for n, (_, cells) in enumerate(sample[:_TOP]) if len(cells) == table.width)
        if (first := next(full, None)) is None or not sample[first + 1 :]:
            return None
        cells = sample[first][1]
        labels = [cells[n] for n in table.texts]
        words = [label for label in labels if len(label) > 3]  # `English` says more than `en`.
        signs = (
            any(_is_text(cells[n]) for n in table.numbers),  # such as `id`
            any(side_of(subject(label), self.languages) is not None for label in words),
            labels == ["0", "1"],  # as pandas names them
            len(labels) > 1 and not any(map(subject, labels)),
            len(labels) > 1 and all(map(names_language, labels)),
        )
        return first if any(signs) else None

    def _by_language(self, heading: Sequence[str], columns: Sequence[int]) -> list[int | None]:
        own = [language.lower() for language in self.languages]  # They may be no standard's tags.
        tags = [
            "" if n not in columns else cell if cell.lower() in own else subject(cell)
            for n, cell in enumerate(heading)
        ]
        return [closest(tags, self.languages, side) for side in (0, 1)]

    def _named(self, heading: Sequence[str], table: _Sample) -> list[int | None]:
        """Returns each side's column, by its language or else by a word such as `source`."""
        found = self._by_language(heading, table.candidates)
        for n in table.texts:
            side = role(heading[n]) if heading[n:] else None
            if side is not None and found[side] is None and n not in found:
                found[side] = n
        return found

    def _given(self, heading: Sequence[str], keyed: bool, sample: Sequence[Record]) -> list[int]:
        width = max(len(heading), *(len(cells) for _, cells in sample))
        places = {str(n + 1): n for n in range(width)}
        # The keys of a JSON array are its own numbers, which count the cells with no text too.
        places |= {name: n for n, name in enumerate(heading) if keyed or name not in places}
        for name in self.given or ():
            if name not in places:
                raise UnknownColumns(
                    f"-columns names column {name}, and {self._has(heading, width)}"
                )
        return [places[name] for name in self.given or ()]

    def _chosen(self, heading: Sequence[str], keyed: bool, table: _Sample) -> list[int]:
        """With no names, the source comes first, unless the file's name has it second."""
        named, wanted = self._named(heading, table), " and ".join(self.languages)
        rest = [n for n in table.texts if n not in named] if None in named else []
        others = [heading[n] for n in rest if heading[n:]]
        if any(map(names_language, others)):
            raise NoPairs(f"{self._has(heading, table.width)}, and not both {wanted}")
        if len(rest) < named.count(None):
            raise UnknownColumns(f"{self.path} does not have two columns of text")
        # A record's two strings are as often a text and its topic, or a question and its answer.
        unknown_keys = keyed and any(subject(key) and not key.isdecimal() for key in others)
        unnamed = self.needs_heading and named == [None, None]
        if len(rest) > named.count(None) or unknown_keys or unnamed:
            raise UnknownColumns(
                f"{self._has(heading, table.width)} and no heading of {wanted}."
                " Give the source's and the target's, as in -columns 1 2."
            )
        source, target = map(re.escape, self.languages)
        if re.search(rf"(?i)(?<![a-z]){target}[-_.]{source}(?![a-z])", self.path.name):
            rest.reverse()
        return [rest.pop(0) if n is None else n for n in named]

    def _has(self, heading: Sequence[str], width: int) -> str:
        return f"{self.path} has {width} columns" + f" ({', '.join(heading[:20])})" * bool(heading)

    def _tagged(
        self, records: Iterator[Record], width: int, columns: Sequence[int], tags: Sequence[int]
    ) -> Iterator[Row]:
        """Each row names its two languages, in the order of its two texts."""
        others: Counter[str] = Counter()
        paired, columns = False, sorted(columns)
        for record in records:
            own = _row(record, width, tags)
            sides = [side_of(tag, self.languages) for tag in (own.source, own.target)]
            if own.malformed or sides in ([0, 1], [1, 0]):
                paired = paired or not own.malformed
                yield _row(record, width, columns[::-1] if sides == [1, 0] else columns)
            else:
                others[f"{own.source}-{own.target}"] += 1
        pairs = ", ".join(f"{name} {count:,}" for name, count in others.most_common(10))
        if not paired:
            raise NoPairs(f"{self.path} has no row in {'-'.join(self.languages)}, but {pairs}")
        if others:
            log.info(f"{self.path}: leaving out the rows in other languages: {pairs}")


class _Sample:
    """Which columns hold numbers, language tags and sentences. The first row may be a heading."""

    def __init__(self, sample: Sequence[Record], width: int) -> None:
        rows = [cells + [""] * (width - len(cells)) for _, cells in sample if len(cells) <= width]
        body = rows[1:] if rows[2:] else rows
        columns = [[*filter(None, cells)] for cells in zip(*body)]
        is_text = _is_text if any(map(_is_text, chain(*columns))) else has_letter
        worded = [sum(map(is_text, cells)) >= len(cells) / 2 for cells in columns]
        self.width = width
        self.numbers = [n for n, c in enumerate(columns) if c[1:] and not any(map(is_text, c))]
        self.tags = [n for n, c in enumerate(columns) if (c[1:] or width > 3) and _are_tags(c)]
        self.candidates = [n for n in range(len(columns)) if worded[n] and n not in self.tags]
        # A topic, a licence or a rare note has far fewer different values than a side has.
        variety = {n: len(set(columns[n])) for n in self.candidates}
        second = min(sorted(variety.values())[-2:], default=0)
        self.texts = [n for n, count in variety.items() if count > second / 10]


def _row(record: Record, width: int, columns: Sequence[int]) -> Row:
    line, cells = record
    if len(cells) > width:
        return Row(line, cells[0], " ".join(filter(None, cells[1:])), malformed=True)
    source, target = (cells[n] if n < len(cells) else "" for n in columns)
    return Row(line, source, target)


def _is_text(cell: str) -> bool:
    return has_letter(cell) and not _IDENTIFIER.fullmatch(cell)


def _are_tags(cells: Sequence[str]) -> bool:
    """Many short words are also some language's code, but a list of words seldom repeats them."""
    counts = Counter(cells)
    if len(counts) > max(1, len(cells) / 2):
        return False
    return sum(n for cell, n in counts.items() if is_language(cell)) > 0.75 * len(cells)
