"""Tells which corpora some paths name, and reads each in its format."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, NamedTuple
from zipfile import ZipFile

from xopen import xopen

from onmt_lmm.corpora.bitext import Row, data_file
from onmt_lmm.corpora.tmx import read_tmx
from onmt_lmm.corpora.tsv import read_tsv
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import is_stream, read_parallel

_HEAD = 65_536  # the bytes that tell a file's format, where its name does not
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation"), "dev"),
    "test": "test",
}
_Format = Literal["zip", "tmx", "tsv", "text"]


class PairStream(NamedTuple):
    name: str
    rows: Iterator[Row]  # read as they are asked for


def named_split(stream: PairStream) -> str | None:
    """Returns the split that a corpus's file name gives it, such as `dev` for `valid.en`."""
    words = re.findall("[a-z]+", Path(stream.name).name.lower())
    return next((_SPLIT_NAMES[word] for word in words if word in _SPLIT_NAMES), None)


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with xopen(str(path), "rb", threads=0) as file:
            yield file
    except Exception as error:  # Each decompressor has exceptions of its own.
        raise InputError(f"{path} cannot be read: {error}") from error


def _suffix(path: Path) -> str:
    return Path(_plain_name(path)).suffix.lower()


def _plain_name(path: Path) -> str:
    return re.sub(r"\.(gz|bz2|xz)$", "", str(path))


@dataclass(frozen=True)
class CorpusFinder:
    languages: tuple[str, str]
    columns: Sequence[int] | None  # of a TSV, counted from 1
    scratch: Path  # a folder to unpack archives in

    def find(self, paths: Iterable[Path]) -> list[PairStream]:
        """Text files pair up by their names. Those that do not are taken two at a time."""
        found: list[PairStream] = []
        texts: list[Path] = []
        for path in map(self._seekable, paths):
            if not path.is_file() and data_file(path, self.languages[0]).exists():
                found.append(self._texts(*(data_file(path, each) for each in self.languages)))
            elif path.is_dir():
                found += self._within(path, sorted(path.iterdir()))
            elif not path.exists():
                raise InputError(f"neither {path} nor {path}.{self.languages[0]} exists")
            elif (kind := self._format(path)) == "zip":
                found += self._unzipped(path)
            elif kind == "tmx":
                found.append(PairStream(self._name(path), read_tmx(path, self.languages)))
            elif kind == "tsv":
                rows = read_tsv(path, self.languages, self.columns)
                found.append(PairStream(self._name(path), rows))
            elif partner := next((text for text in texts if self._partners(text, path)), None):
                texts.remove(partner)
                found.append(self._texts(partner, path))
            else:
                texts.append(path)
        if len(texts) % 2:
            raise InputError(
                f"{', '.join(map(self._name, texts))}: a file with no tab between two sentences"
                " is taken for one language's text, and needs the other's file beside it"
            )
        return found + list(map(self._texts, texts[::2], texts[1::2]))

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

    def _format(self, path: Path) -> _Format:
        if self._side(path) is not None:
            return "text"
        suffix = _suffix(path)
        with _opened(path) as file:
            head = file.read(_HEAD)
        if suffix == ".zip" or head.startswith(b"PK\3\4"):
            return "zip"
        if suffix == ".tmx" or re.search(b"<tmx[ >]", head[:1000]):
            return "tmx"
        lines = [line for line in map(bytes.strip, head.splitlines()) if line]
        tabbed = sum(b"\t" in line for line in lines) > len(lines) / 2
        return "tsv" if suffix == ".tsv" or tabbed else "text"

    def _side(self, path: Path) -> int | None:
        """Returns 0 or 1 if the name ends in one language, as `a.en` does and `tr-en.txt` not."""
        name = Path(_plain_name(path)).name.lower()
        for side, (own, other) in enumerate((self.languages, self.languages[::-1])):
            own, other = re.escape(own.lower()), re.escape(other.lower())
            if re.search(rf"(^|\.|(?<!{other})[-_]){own}(\.txt)?$", name):
                return side
        return None

    def _partners(self, first: Path, second: Path) -> bool:
        ending = rf"(?i)({'|'.join(map(re.escape, self.languages))})(\.txt)?$"
        stems = {re.sub(ending, "", _plain_name(path)) for path in (first, second)}
        return len(stems) == 1 and {self._side(first), self._side(second)} == {0, 1}

    def _texts(self, source: Path, target: Path) -> PairStream:
        sides = self._side(source), self._side(target)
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
        return self._within(folder, sorted(folder.rglob("*")))

    def _within(self, folder: Path, paths: Iterable[Path]) -> list[PairStream]:
        """OPUS puts a README, a licence and a table of sentence ids beside the two text files."""
        files = [path for path in paths if path.is_file() and not path.name.startswith(".")]
        corpora = [
            path
            for path in files
            if self._side(path) is not None
            or (_suffix(path) in (".tsv", ".tmx", ".zip", ".txt") and self._format(path) != "text")
            if not path.name.startswith("dropped.")  # as an earlier `prepare` has left it
        ]
        if not corpora:
            names = ", ".join(path.name for path in files[:5]) or "nothing"
            raise InputError(
                f"{self._name(folder)} holds no TMX, TSV, .{' or .'.join(self.languages)} file,"
                f" but {names}. From OPUS, take the Moses or TMX download."
            )
        return self.find(corpora)
