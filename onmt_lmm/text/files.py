"""Reading and writing users' files. Any of them may be compressed, or `-` for a standard stream."""

from __future__ import annotations

import atexit
import codecs
import os
import re
import shutil
import sys
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import IO, Any, Union

from xopen import xopen

from onmt_lmm.errors import InputError

PathLike = Union[str, "os.PathLike[str]"]
STANDARD_STREAM = "-"

# In characters: above a long URL, and above a long paragraph.
LONGEST_WORD, LONGEST_SENTENCE = 2_500, 10_000
_LONGEST_READ = 1_000_000  # a longer line is never held in memory

_COMPRESSIONS = {".gz": "gz", ".bz2": "bz2", ".xz": "xz"}
_UNDECODED = re.compile("[\x00\udc80-\udcff]")
_UTF16_MARKS = ("\udcff\udcfe", "\udcfe\udcff")


def clean(text: str) -> str:
    """The form in which all text is modelled and compared: NFC, single spaces, no BOM."""
    return " ".join(unicodedata.normalize("NFC", text.replace("\ufeff", "")).split())


def excess(sentence: str) -> str | None:
    """What a cleaned sentence has that is past the limits."""
    if len(sentence) > LONGEST_SENTENCE:
        return f"more than {LONGEST_SENTENCE:,} characters"
    if len(sentence) > LONGEST_WORD and max(map(len, sentence.split())) > LONGEST_WORD:
        return f"a word of more than {LONGEST_WORD:,} characters"
    return None


@contextmanager
def _naming_faults(path: PathLike) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each decompressor has exceptions of its own.
        cause = getattr(error, "strerror", None) or f"cannot be decompressed ({error})."
        raise InputError(f"{path}: {cause}") from error


def read_bytes(path: PathLike) -> bytes:
    with _naming_faults(path), xopen(os.fspath(path), "rb", threads=0) as file:
        return file.read()


def _unless_cr_ends_lines(pieces: Iterator[str], path: PathLike) -> Iterator[str]:
    """A CR inside a line is a space, unless that line is all the text that the file has."""
    read = list(islice(pieces, 1))
    if read and "\r" in read[0].strip() and not _UNDECODED.search(read[0]):
        for line in pieces if read[0].endswith("\n") else ():
            read.append(line)
            if line.strip():
                break
        else:
            raise InputError(f"{path}: its lines end in CR alone. Save it with LF or CRLF.")
    return chain(read, pieces)


def raw_lines(path: PathLike, cut: bool = False) -> Iterator[str]:
    """The lines of a UTF-8 file, split at line feeds alone, as `wc -l` and OpenNMT-py count.

    An enormous line is an error, or if `cut` only its start is given.
    """
    text = partial(xopen, encoding="utf-8-sig", errors="surrogateescape", newline="\n", threads=0)
    with _naming_faults(path), text(os.fspath(path)) as file:
        pieces = _unless_cr_ends_lines(iter(partial(file.readline, _LONGEST_READ), ""), path)
        for number, line in enumerate(pieces, 1):
            if _UNDECODED.search(line):
                wide = "\0" in line or line.startswith(_UTF16_MARKS)
                cause = " (it holds a NUL byte or a byte order mark, as UTF-16 does)" * wide
                advice = "Save it as UTF-8, which in Excel is CSV UTF-8."
                raise InputError(f"{path}, line {number}: not UTF-8 text{cause}. {advice}")
            if len(line) == _LONGEST_READ and not line.endswith("\n"):
                if not cut:
                    fault = f"more than {LONGEST_SENTENCE:,} characters"
                    raise InputError(f"{path}, line {number}: it has {fault}.")
                next((piece for piece in pieces if piece.endswith("\n")), None)
            yield line.rstrip("\r\n")


def read_lines(path: PathLike, cut: bool = False) -> Iterator[str]:
    """Each line of a file, cleaned. A blank line is an empty string."""
    return map(clean, raw_lines(path, cut))


def read_parallel(*paths: PathLike, cut: bool = False) -> Iterator[tuple[str, ...]]:
    """Line n of each file, together. One file may go on after another's end only in blank lines."""
    if [os.fspath(path) for path in paths].count(STANDARD_STREAM) > 1:
        raise InputError("only one file can be standard input.")
    files = [read_lines(path, cut) for path in paths]
    for before, row in enumerate(zip_longest(*files)):
        if None not in row:
            yield row
            continue
        rests = [
            Counter(map(bool, () if line is None else chain([line], rest)))
            for line, rest in zip(row, files)
        ]
        if any(rest[True] for rest in rests):
            counts = (f"{p} has {before + sum(rest.values())}" for p, rest in zip(paths, rests))
            raise InputError(f"the files differ in their number of lines: {', '.join(counts)}")


def refuse_overwriting(
    outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None]
) -> None:
    """Raises if an output is the same file as an input, under any name or link."""

    def files(paths: Iterable[PathLike | None], stream: str) -> list[PathLike]:
        named = (stream if os.fspath(path) == STANDARD_STREAM else path for path in paths if path)
        return [path for path in named if os.path.isfile(path)]

    read = files(inputs, "/dev/stdin")
    for output in files(outputs, "/dev/stdout"):
        for path in read:
            if os.path.samefile(output, path):
                alias = "" if os.fspath(output) == os.fspath(path) else f" ({path})"
                raise InputError(f"the output {output} is also an input{alias}. Name another file.")


def is_stream(path: PathLike) -> bool:
    """Whether this is a standard stream, a pipe or a device, which cannot be replaced or reread."""
    path = Path(path)
    descriptor = path.parts[1:2] in (("dev",), ("proc",)) and path.is_symlink()
    special = path.exists() and not (path.is_file() or path.is_dir())
    return str(path) == STANDARD_STREAM or descriptor or special


def is_plain(path: PathLike) -> bool:
    """Whether a library that knows only ordinary, uncompressed files can use this path."""
    return not (is_stream(path) or Path(path).suffix in _COMPRESSIONS)


def scratch_path(name: str) -> str:
    """A path in a new private folder, which is removed when the process ends."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return os.path.join(folder, name)


def unpacked(path: PathLike) -> str:
    """The path if it is plain, or else that of a plain copy."""
    if is_plain(path):
        return os.fspath(path)
    copy = scratch_path(Path(path).name + ".unpacked")
    with _naming_faults(path), xopen(os.fspath(path), "rb", threads=0) as file:  # noqa: SIM117
        with open(copy, "wb") as target:
            shutil.copyfileobj(file, target)
    return copy


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a scratch path that takes the place of `path` once the block has succeeded.

    The new file has the permissions of the old one, and no one else can read it meanwhile.
    """
    final = Path(os.path.realpath(path))  # A link stays, and leads to the new file.
    scratch = final.with_name(f".{final.name}.partial")
    try:
        if final.is_file():
            scratch.unlink(missing_ok=True)
            scratch.touch(0o600)
        yield scratch
        with open(scratch, "ab") as written:
            os.fsync(written.fileno())
        if final.is_file():
            shutil.copymode(final, scratch)
        os.replace(scratch, final)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def writing(path: PathLike, binary: bool = False) -> Iterator[IO[Any]]:
    """A file, UTF-8 unless `binary`, that appears whole or not at all. A stream is appended to."""
    compression, kind = _COMPRESSIONS.get(Path(path).suffix), "b" if binary else "t"
    opened: Any = partial(xopen, newline=None if binary else "\n", threads=0, format=compression)
    try:
        with ExitStack() as stack:
            if os.fspath(path) == STANDARD_STREAM:
                sys.stdout.flush()
                stream: Any = sys.stdout.buffer
                yield stream if binary else codecs.getwriter("utf-8")(stream)  # type: ignore[misc]
                stream.flush()
            elif is_stream(path):
                yield stack.enter_context(opened(os.fspath(path), "a" + kind))
            else:
                yield stack.enter_context(opened(stack.enter_context(replacing(path)), "w" + kind))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from error


def write_text(path: PathLike, text: str) -> None:
    with writing(path) as file:
        file.write(text)
