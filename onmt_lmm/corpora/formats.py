"""Tells which corpora some paths name, and reads each in its format."""

from __future__ import annotations

import glob
import logging
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple
from zipfile import ZipFile

from xopen import xopen

from onmt_lmm.corpora.bitext import NoPairs, Row, data_file
from onmt_lmm.corpora.columns import ColumnReader, UnknownColumns
from onmt_lmm.corpora.delimited import csv_records, csv_share, looks_like_tsv, tsv_records
from onmt_lmm.corpora.json_records import json_table, looks_like_json
from onmt_lmm.corpora.names import (
    FORMATS,
    ends_in_language,
    files_below,
    named_side,
    named_split,
    names_our_pair,
    side_and_partner,
    suffix,
)
from onmt_lmm.corpora.tmx import read_tmx
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import is_stream, read_parallel

log = logging.getLogger(__name__)

_HEAD = 65_536  # the bytes that tell a file's format, where its name does not
_UNREAD = {
    "PAR1": "Parquet",
    "ARROW1": "Arrow",
    "<?xml": "XML other than TMX",
    "<xliff": "XLIFF",
    "%PDF": "PDF",
}


class PairStream(NamedTuple):
    name: str
    rows: Iterator[Row]  # read as they are asked for
    folders: tuple[str, ...] = ()  # those between the folder that the user named and the file

    @property
    def split(self) -> str | None:
        return named_split(self.name, self.folders)


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with xopen(str(path), "rb", threads=0) as file:
            yield file
    except Exception as error:  # Each decompressor has exceptions of its own.
        raise InputError(f"{path} cannot be read: {error}") from error


def _head(path: Path) -> list[str]:
    """The first lines that are not blank. Only their ASCII matters, which UTF-16 has too."""
    with _opened(path) as file:
        content = file.read(_HEAD)
    lines = content.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff").splitlines()
    return [line.decode("latin-1") for line in map(bytes.strip, lines) if line]


@dataclass(frozen=True)
class CorpusFinder:
    languages: tuple[str, str]
    columns: Sequence[str] | None  # of a table: their headings, or their numbers from 1
    scratch: Path  # a folder to unpack archives in

    def find(self, paths: Iterable[Path]) -> list[PairStream]:
        """Text files pair up by their names. Those that do not are taken two at a time."""
        found, texts = self._paired(paths)
        if len(texts) % 2:
            raise InputError(self._unpaired(texts))
        return found + list(map(self._texts, texts[::2], texts[1::2]))

    def _paired(self, paths: Iterable[Path]) -> tuple[list[PairStream], list[Path]]:
        """Returns the corpora, and the text files whose names give them no partner."""
        found: list[PairStream] = []
        waiting: dict[object, Path] = {}
        for number, path in enumerate(map(self._seekable, paths)):
            if not path.is_file() and (texts := self._prefixed(path)):
                found.append(self._texts(*texts))
            elif path.is_dir():
                found += self._within(path)
            elif not path.exists():
                raise InputError(f"neither {path} nor {path}.{self.languages[0]} exists")
            elif (kind := self._format(path)) == "zip":
                found += self._unzipped(path)
            elif kind in FORMATS.values():
                found.append(PairStream(self._name(path), self._rows(path, kind)))
            elif kind != "text":
                raise InputError(f"{self._name(path)} is {kind}. Export it as TMX, CSV or JSON.")
            else:
                side, rest = key = side_and_partner(path, self.languages)
                if side is not None and (partner := waiting.pop((1 - side, rest), None)):
                    found.append(self._texts(*([partner, path] if side else [path, partner])))
                else:
                    waiting[number if key in waiting else key] = path
        return found, list(waiting.values())

    def _prefixed(self, prefix: Path) -> list[Path]:
        """Returns the two text files that a prefix names, if it names any."""
        exact = [data_file(prefix, language) for language in self.languages]
        if all(map(Path.exists, exact)):
            return exact
        files = sorted(prefix.parent.glob(f"{glob.escape(prefix.name)}.*")) if prefix.name else []
        stem = side_and_partner(exact[0], self.languages)[1]
        near = [path for path in files if side_and_partner(path, self.languages)[1] == stem]
        return near if len(near) == 2 else exact * exact[0].exists()

    def _unpaired(self, texts: Iterable[Path]) -> str:
        return (
            f"{', '.join(map(self._name, texts))}: a file with no tab between two sentences"
            " is taken for one language's text, and needs the other's file beside it"
        )

    def _seekable(self, path: Path) -> Path:
        """A pipe is copied, since its start is read twice."""
        if not is_stream(path):
            return path
        copy = self._new_path("standard input" if str(path) == "-" else path.name)
        with _opened(path) as pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
        return copy

    def _new_path(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch), name)

    def _name(self, path: Path) -> str:
        inside = path.is_relative_to(self.scratch)
        return str(Path(*path.relative_to(self.scratch).parts[1:]) if inside else path)

    def _format(self, path: Path) -> str:
        """Returns one of `FORMATS`, `text`, or the name of a format that is not read."""
        lines = _head(path)
        start = "\n".join(lines)[:1000]
        if ends_in_language(path, self.languages):
            return "json" if looks_like_json(lines) else "text"
        if start.startswith("PK\3\4"):
            return "a spreadsheet" if suffix(path) in (".xlsx", ".ods") else "zip"
        if re.search("<tmx[ >\n]", start):
            return "tmx"
        if kind := FORMATS.get(suffix(path)):
            return kind
        if unread := next((name for mark, name in _UNREAD.items() if start.startswith(mark)), None):
            return unread
        if looks_like_json(lines) or "".join(start.split()).startswith(('{"', '[{"', '[["')):
            return "json"
        if looks_like_tsv(lines):
            return "tsv"
        return "csv" if lines[2:] and csv_share(lines) > 0.9 else "text"

    def _rows(self, path: Path, kind: str, needs_heading: bool = False) -> Iterator[Row]:
        needs_heading = kind == "csv" and (needs_heading or csv_share(_head(path)) <= 0.5)
        reader = ColumnReader(path, self.languages, self.columns, needs_heading)
        if kind == "tmx":
            yield from read_tmx(path, self.languages)
        elif kind == "json":
            keys, records = json_table(path, _head(path))
            yield from reader.rows(records, keys)
        else:
            yield from reader.rows(tsv_records(path) if kind == "tsv" else csv_records(path))

    def _texts(self, source: Path, target: Path) -> PairStream:
        sides = [named_side(path, self.languages) for path in (source, target)]
        if sides[0] is not None and sides[0] == sides[1]:
            names = f"{self._name(source)} and {self._name(target)}"
            raise InputError(f"{names} are both {self.languages[sides[0]]}")
        if source.name.startswith("train.tags."):
            raise InputError(f"{self._name(source)} is an IWSLT file. Give its folder as -iwslt.")
        if sides[0] == 1 or sides[1] == 0:
            source, target = target, source
        pairs = enumerate(read_parallel(source, target, cut=True), 1)
        rows = (Row(line, source=pair[0], target=pair[1]) for line, pair in pairs)
        return PairStream(self._name(source), rows)

    def _unzipped(self, path: Path) -> list[PairStream]:
        folder = self._new_path(path.name)
        try:
            with ZipFile(path) as archive:
                archive.extractall(folder)
        except Exception as error:  # Each decompressor has exceptions of its own.
            raise InputError(f"{self._name(path)} cannot be unpacked: {error}") from error
        return self._within(folder)

    def _within(self, folder: Path) -> list[PairStream]:
        """Finds the corpora among the READMEs, sentence ids and metadata that come with them."""
        files = list(files_below(folder, self.scratch))
        pairs = {path: names_our_pair(path.relative_to(folder), self.languages) for path in files}
        if any(pairs.values()):  # A TMX names its own languages.
            files = [path for path in files if pairs[path] is not False or suffix(path) == ".tmx"]
        kinds = {
            path: self._format(path)
            for path in files
            if suffix(path) in (*FORMATS, ".txt") or named_side(path, self.languages) is not None
        }
        tables = [path for path, kind in kinds.items() if kind in ("csv", "json")]
        found, texts = self._paired(
            path
            for path, kind in kinds.items()
            if kind in ("zip", "tmx", "tsv")
            or (kind == "text" and side_and_partner(path, self.languages)[0] is not None)
        )
        own = [p for p in texts if p.parent == folder and ends_in_language(p, self.languages)]
        if not (found or own or tables):
            own = texts
        found += self.find(own)
        beside_others = bool(found)
        for path in tables:
            rows = _unless_metadata(self._rows(path, kinds[path], needs_heading=beside_others))
            found.append(PairStream(self._name(path), rows))
        if not found:
            names = ", ".join(path.name for path in files[:5]) or "nothing"
            raise InputError(
                f"{self._name(folder)} holds no TMX, TSV, CSV, JSON,"
                f" .{' or .'.join(self.languages)} file, but {names}."
                " From OPUS, take the Moses or TMX download."
            )
        if alone := [path for path in texts if path not in own]:
            log.warning(f"Leaving out {self._unpaired(alone)}")
        return [_placed(stream, Path(self._name(folder))) for stream in found]


def _placed(stream: PairStream, folder: Path) -> PairStream:
    if not Path(stream.name).is_relative_to(folder):  # It is in a zip that the folder holds.
        return stream
    return stream._replace(folders=Path(stream.name).relative_to(folder).parts[:-1])


def _unless_metadata(rows: Iterator[Row]) -> Iterator[Row]:
    try:
        yield from rows
    except UnknownColumns as error:
        raise NoPairs(str(error)) from error
