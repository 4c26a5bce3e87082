"""Makes a folder of train, dev and test files from corpora as they arrive.

The corpora are read once, into a spool on disk and an index of hashes. When the index has decided
where each pair goes, the spool is copied into the folder's files.
"""

from __future__ import annotations

import csv
import logging
import math
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from onmt_lmm.corpora.bitext import NoPairs, Row
from onmt_lmm.corpora.delimited import as_cell
from onmt_lmm.corpora.filters import OPTIONAL, REASONS, PairFilter, fold
from onmt_lmm.corpora.formats import PairStream
from onmt_lmm.corpora.identification import LanguageCheck
from onmt_lmm.corpora.splitting import OUTCOMES, SPLITS, PairIndex
from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.tables import Table, plain_table
from onmt_lmm.log import progress
from onmt_lmm.text.files import writing

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_BLOCK_CHARACTERS, _SAMPLE_CHARACTERS = 50_000_000, 2_000_000


@dataclass(frozen=True)
class Selection:
    """Which pairs a data folder gets."""

    languages: Sequence[str]
    talks: Sequence[PairStream]  # IWSLT's training set, which no optional filter or size cuts
    corpora: Sequence[PairStream]
    given: Mapping[str, Sequence[PairStream]]  # the sets that make dev or test
    drawn: Mapping[str, int | None]  # the size of dev or test, or None for the default
    keep: Collection[str]  # the optional filters that are off
    max_ratio: float
    size: int | None
    seed: int


class DataFolder:
    def __init__(self, root: Path, languages: Sequence[str]) -> None:
        self._files = {s: [root / f"{s}.{language}" for language in languages] for s in SPLITS}
        self._root, self._dropped = root, root / f"dropped.{'-'.join(languages)}.tsv"
        for path in (*chain(*self._files.values()), self._dropped):
            if path.exists():
                raise InputError(f"{path} exists. Give -out a new folder.")
        root.mkdir(parents=True, exist_ok=True)

    def make(self, selection: Selection) -> Table:
        """Writes the files, and returns a table of what became of each corpus's pairs."""
        left_out: list[str] = []
        given = {
            split: list(_each(sets, partial(_whole, selection), left_out))
            for split, sets in selection.given.items()
        }
        streams = [*selection.talks, *selection.corpora]
        names = [stream.name for stream in streams]
        index = PairIndex()
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n", dir=self._root) as spool:
            spool.writelines(_each(streams, partial(_indexed, selection, index), left_out))
            _decide(selection, index, chain(*given.values()))
            spool.seek(0)
            self._write(spool, index, names, given)
        notes = [
            f"{split}: {len(given[split]):,} pairs, as given in {', '.join(s.name for s in sets)}"
            for split, sets in selection.given.items()
        ]
        notes += [f"Left out: {cause}" for cause in left_out]
        return _summary(index, names, *notes, f"The dropped pairs are in {self._dropped}")

    def _write(
        self,
        spool: Iterable[str],
        index: PairIndex,
        names: Sequence[str],
        given: Mapping[str, Sequence[Row]],
    ) -> None:
        with ExitStack() as stack:  # No file appears unless all the pairs have been written.
            files = {
                split: [stack.enter_context(writing(path)) for path in paths]
                for split, paths in self._files.items()
            }
            dropped = csv.writer(
                stack.enter_context(writing(self._dropped)), "excel-tab", lineterminator="\n"
            )
            dropped.writerow(["reason", "corpus", "line", "source", "target"])
            for split, rows in given.items():
                files[split][0].writelines(row.source + "\n" for row in rows)
                files[split][1].writelines(row.target + "\n" for row in rows)
            entries = progress(spool, "Writing", "pairs", total=len(index.outcomes))
            for entry, code in zip(entries, index.outcomes.tobytes()):
                corpus, line, source, target = entry[:-1].split("\t")
                if (outcome := OUTCOMES[code]) in files:
                    files[outcome][0].write(source + "\n")
                    files[outcome][1].write(target + "\n")
                elif outcome in REASONS:
                    cells = outcome, names[int(corpus)], line, source, target
                    dropped.writerow(map(as_cell, cells))


class _Block(NamedTuple):
    """Successive rows of a corpus. They are judged by their own sample, since topics change."""

    rows: list[Row]
    sample: list[Row]
    languages: LanguageCheck


def _blocks(stream: PairStream, selection: Selection) -> Iterator[_Block]:
    """Each row has the source first, even if the corpus has the target first."""
    check = None
    while block := _take(stream.rows, _BLOCK_CHARACTERS):
        step = math.ceil(sum(map(_size, block)) / _SAMPLE_CHARACTERS)
        if check is None:
            known = [] if "language" in selection.keep else block[::step]
            check = LanguageCheck(known, selection.languages)
            if check.swapped:
                log.info(f"{stream.name} has {selection.languages[1]} first: exchanging its sides")
        if check.swapped:
            block = [row._replace(source=row.target, target=row.source) for row in block]
        yield _Block(block, block[::step], check)
    if check is None:
        raise NoPairs(f"{stream.name} is empty")


def _size(row: Row) -> int:
    return len(row.source) + len(row.target) + 20  # Even a blank row takes room.


def _take(rows: Iterator[Row], characters: int) -> list[Row]:
    taken = []
    while characters > 0 and (row := next(rows, None)):
        taken.append(row)
        characters -= _size(row)
    return taken


def _each(
    streams: Sequence[PairStream],
    read: Callable[[int, PairStream], Iterable[_T]],
    left_out: list[str],
) -> Iterator[_T]:
    """Reads each corpus in turn. One with no pairs is an error only if the others have none."""
    causes = []
    for number, stream in enumerate(streams):
        try:
            yield from read(number, stream)
        except NoPairs as error:
            causes.append(str(error))
    if causes and len(causes) == len(streams):
        raise InputError("\n".join(causes[:5]))
    left_out += causes


def _whole(selection: Selection, _: int, stream: PairStream) -> Iterator[Row]:
    """A given dev or test set loses no row, so that its scores compare with other people's."""
    for row in chain.from_iterable(block.rows for block in _blocks(stream, selection)):
        if row.malformed:
            raise InputError(f"{stream.name}, line {row.line}: {REASONS['malformed']}")
        yield row


def _judges(
    stream: PairStream, selection: Selection, keep: Collection[str]
) -> Iterator[tuple[Row, PairFilter]]:
    """Yields each row with the filter of its block."""
    for place, block in enumerate(_blocks(stream, selection)):
        if not (place or block.languages.reliable or "language" in keep):
            names = " from ".join(selection.languages)
            log.info(f"langid cannot tell {names} in {stream.name}, so it drops no pair there")
        judge = PairFilter(block.sample, block.languages, keep, selection.max_ratio)
        yield from zip(block.rows, repeat(judge))


def _indexed(
    selection: Selection, index: PairIndex, number: int, stream: PairStream
) -> Iterator[str]:
    """Adds each pair of a corpus to the index, and yields its line of the spool."""
    keep = OPTIONAL if number < len(selection.talks) else selection.keep
    for row, judge in progress(_judges(stream, selection, keep), stream.name, "pairs"):
        pair, folded = f"{row.source}\t{row.target}", (fold(row.source), fold(row.target))
        index.add(number, pair, folded, judge.reason(row, *folded))
        yield f"{number}\t{row.line}\t{pair}\n"


def _decide(selection: Selection, index: PairIndex, given: Iterable[Row]) -> None:
    random, talks = np.random.default_rng(selection.seed), len(selection.talks)
    if "repeat" not in selection.keep:
        index.drop_repeats(first_corpus=talks)
    index.hold_out(selection.drawn, (fold(s) for r in given for s in (r.source, r.target)), random)
    if selection.size:
        index.limit(selection.size, talks, random)


def _summary(index: PairIndex, names: Sequence[str], *notes: str) -> Table:
    counts = np.zeros((len(names), len(OUTCOMES)), int)
    np.add.at(counts, (index.corpora, index.outcomes), 1)
    met = np.flatnonzero(counts.sum(0))
    outcomes = [OUTCOMES[code] for code in met]
    rows = [(name, *(f"{n:,}" for n in (row.sum(), *row[met]))) for name, row in zip(names, counts)]
    reasons = [f"{outcome}: {REASONS[outcome]}" for outcome in outcomes if outcome in REASONS]
    return plain_table("Pairs", ("Corpus", "read", *outcomes), rows, *reasons, *notes)
