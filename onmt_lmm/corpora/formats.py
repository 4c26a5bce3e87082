"""Tells which corpora some paths name, and reads each in its format."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from onmt_lmm.corpora.bitext import Row, data_file
from onmt_lmm.corpora.tmx import read_tmx
from onmt_lmm.corpora.tsv import read_tsv
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import read_parallel


class Dataset(NamedTuple):
    name: str
    rows: Iterator[Row]  # read as they are asked for


def _plain_name(path: Path) -> str:
    return re.sub(r"\.(gz|bz2|xz)$", "", str(path))


def _suffix(path: Path) -> str:
    return Path(_plain_name(path)).suffix[1:].lower()


@dataclass(frozen=True)
class CorpusFinder:
    languages: tuple[str, str]
    columns: Sequence[int] | None  # of a TSV, counted from 1
    scratch: Path  # a folder to unpack archives in

    def find(self, paths: Iterable[Path]) -> list[Dataset]:
        """Text files pair up by their names. Those that do not are taken two at a time."""
        found: list[Dataset] = []
        texts: list[Path] = []
        for path in paths:
            if not path.is_file() and data_file(path, self.languages[0]).exists():
                found.append(self._texts(*(data_file(path, each) for each in self.languages)))
            elif path.is_dir():
                raise InputError(f"{path} is a folder. Name the files in it.")
            elif not path.exists() and str(path) != "-":
                raise InputError(f"neither {path} nor {path}.{self.languages[0]} exists")
            elif _suffix(path) == "zip":
                found += self._unpacked(path)
            elif _suffix(path) == "tmx":
                found.append(Dataset(str(path), read_tmx(path, self.languages)))
            elif _suffix(path) == "tsv":
                found.append(self._table(path))
            elif partner := next((text for text in texts if self._partners(text, path)), None):
                texts.remove(partner)
                found.append(self._texts(partner, path))
            else:
                texts.append(path)
        if len(texts) == 1 and self._side(texts[0]) is None:
            return [*found, self._table(texts[0])]
        if len(texts) % 2:
            raise InputError(f"text files come in twos, not as {', '.join(map(str, texts))}")
        return found + list(map(self._texts, texts[::2], texts[1::2]))

    def _side(self, path: Path) -> int | None:
        """Returns 0 or 1 if the name ends in the source's language or the target's."""
        ends = [
            re.search(rf"(?i)[._-]{re.escape(each)}(\.txt)?$", _plain_name(path))
            for each in self.languages
        ]
        return next((side for side, end in enumerate(ends) if end), None)

    def _partners(self, first: Path, second: Path) -> bool:
        stems = {Path(_plain_name(path)).with_suffix("") for path in (first, second)}
        return len(stems) == 1 and {self._side(first), self._side(second)} == {0, 1}

    def _texts(self, source: Path, target: Path) -> Dataset:
        sides = self._side(source), self._side(target)
        if sides[0] is not None and sides[0] == sides[1]:
            raise InputError(f"{source} and {target} are both {self.languages[sides[0]]}")
        if sides[0] == 1 or sides[1] == 0:
            source, target = target, source
        pairs = enumerate(read_parallel(source, target), 1)
        return Dataset(str(source), (Row(number, *pair) for number, pair in pairs))

    def _table(self, path: Path) -> Dataset:
        return Dataset(str(path), read_tsv(path, self.languages, self.columns))

    def _unpacked(self, path: Path) -> list[Dataset]:
        """An OPUS archive holds a text file for each language, beside a README and the like."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch), path.name)
        kinds = {"tmx", "tsv", *map(str.lower, self.languages)}
        try:
            with ZipFile(path) as archive:
                names = [name for name in sorted(archive.namelist()) if "__MACOSX" not in name]
                files = [archive.extract(n, folder) for n in names if _suffix(Path(n)) in kinds]
        except Exception as error:  # Each decompressor has exceptions of its own.
            raise InputError(f"{path} cannot be unpacked: {error}") from error
        if not files:
            raise InputError(
                f"{path} holds no TMX, TSV, .{' or .'.join(self.languages)} file, but"
                f" {', '.join(names[:5]) or 'nothing'}. From OPUS, take the Moses or TMX download."
            )
        found = self.find(map(Path, files))
        return [Dataset(each.name.replace(str(folder), str(path)), each.rows) for each in found]
