"""The words of a CoNLL-U file (https://universaldependencies.org/format.html)."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import PathLike, clean

ID = re.compile(r"(\d+)(?:([-.])(\d+))?")


class SyntacticWord(NamedTuple):
    line: int
    surface: str  # without spaces; the first word of a multiword token carries all of it
    form: str
    lemma: str  # empty where the file has none
    tags: list[str]  # its part of speech, and then its features


def syntactic_words(lines: Iterable[str], path: PathLike) -> Iterator[SyntacticWord]:
    token, token_end = "", 0
    for number, line in enumerate(lines, 1):
        if not clean(line) or clean(line).startswith("#"):
            continue
        fields = [clean(field) for field in line.strip().split("\t")]
        if len(fields) != 10 or not (index := ID.fullmatch(fields[0])):
            raise InputError(
                f"{path}, line {number}: not CoNLL-U, an ID and 9 tab-separated fields"
            )
        _, form, lemma, upos, xpos, features = fields[:6]
        if index[2] == "-":
            token, token_end = form, int(index[3])
        elif not index[2]:  # an ID with a dot is an empty node, which is not in the text
            surface = (token if token_end else form).replace(" ", "")
            token, token_end = "", token_end if int(index[1]) < token_end else 0
            tags = [xpos if upos == "_" else upos, *sorted(features.split("|"))]
            given = [tag for tag in tags if tag != "_"]
            yield SyntacticWord(number, surface, form, "" if lemma == "_" else lemma, given)
