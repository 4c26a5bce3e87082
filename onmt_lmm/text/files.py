"""Reading users' text files and writing ours."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Union

from onmt_lmm.errors import InputError

PathLike = Union[str, "os.PathLike[str]"]

# In characters: above a long URL, and above a long paragraph.
LONGEST_WORD, LONGEST_SENTENCE = 2_500, 10_000
_LONGEST_READ = 1_000_000  # a longer line is never held in memory

_UNDECODED = re.compile("[\x00\udc80-\udcff]")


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


def raw_lines(path: PathLike, cut: bool = False) -> Iterator[str]:
    """The lines of a UTF-8 file, split at line feeds alone, as `wc -l` and OpenNMT-py count.

    An enormous line is an error, or if `cut` only its start is given.
    """
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape", newline="\n") as file:
            pieces = iter(partial(file.readline, _LONGEST_READ), "")
            for number, line in enumerate(pieces, 1):
                if found := _UNDECODED.search(line):
                    cause = " (it holds a NUL byte, as UTF-16 does)" * (found[0] == "\0")
                    raise InputError(f"{path}, line {number}: not UTF-8 text{cause}.")
                if number == 1 and not line.endswith("\n") and "\r" in line.rstrip():
                    raise InputError(f"{path}: its lines end in CR alone. Save it with LF or CRLF.")
                if len(line) == _LONGEST_READ and not line.endswith("\n"):
                    if not cut:
                        fault = f"more than {LONGEST_SENTENCE:,} characters"
                        raise InputError(f"{path}, line {number}: it has {fault}.")
                    next((piece for piece in pieces if piece.endswith("\n")), None)
                yield line.rstrip("\r\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def read_lines(path: PathLike, cut: bool = False) -> Iterator[str]:
    """Each line of a file, cleaned. A blank line is an empty string."""
    return map(clean, raw_lines(path, cut))


def read_parallel(*paths: PathLike, cut: bool = False) -> Iterator[tuple[str, ...]]:
    """Line n of each file, together. Raises on reaching the end of some files and not others."""
    for row in zip_longest(*(read_lines(path, cut) for path in paths)):
        if None in row:
            counts = (f"{path} has {sum(1 for _ in raw_lines(path, cut))}" for path in paths)
            raise InputError(f"the files differ in their number of lines: {', '.join(counts)}")
        yield row


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a scratch path that takes the place of `path` once the block has succeeded."""
    final = Path(os.path.realpath(path))  # a link stays, and leads to the new file
    scratch = final.with_name(f".{final.name}.partial")
    try:
        yield scratch
        os.replace(scratch, final)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """As UTF-8. The file appears whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())
