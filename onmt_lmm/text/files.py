"""Reading users' text files and writing ours."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Union

from onmt_lmm.errors import InputError

PathLike = Union[str, "os.PathLike[str]"]

_UNDECODED = re.compile("[\x00\udc80-\udcff]")


def clean(text: str) -> str:
    """The form in which all text is modelled and compared: NFC, single spaces, no BOM."""
    return " ".join(unicodedata.normalize("NFC", text.replace("\ufeff", "")).split())


def raw_lines(path: PathLike) -> Iterator[str]:
    """The lines of a UTF-8 file, split at line feeds alone, as `wc -l` and OpenNMT-py count."""
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape", newline="\n") as file:
            for number, line in enumerate(file, 1):
                if found := _UNDECODED.search(line):
                    cause = " (it holds a NUL byte, as UTF-16 does)" * (found[0] == "\0")
                    raise InputError(f"{path}, line {number}: not UTF-8 text{cause}.")
                if number == 1 and not line.endswith("\n") and "\r" in line.rstrip():
                    raise InputError(f"{path}: its lines end in CR alone. Save it with LF or CRLF.")
                yield line.rstrip("\r\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def read_lines(path: PathLike) -> Iterator[str]:
    """Each line of a file, cleaned. A blank line is an empty string."""
    return map(clean, raw_lines(path))


def read_parallel(*paths: PathLike) -> Iterator[tuple[str, ...]]:
    """Line n of each file, together. Raises on reaching the end of some files and not others."""
    for row in zip_longest(*map(read_lines, paths)):
        if None in row:
            counts = (f"{path} has {sum(1 for _ in raw_lines(path))}" for path in paths)
            raise InputError(f"the files differ in their number of lines: {', '.join(counts)}")
        yield row


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a scratch path that takes the place of `path` once the block has succeeded."""
    final = Path(path)
    scratch = final.with_name(f".{final.name}.partial")
    try:
        yield scratch
        os.replace(scratch, final)
    finally:
        scratch.unlink(missing_ok=True)
