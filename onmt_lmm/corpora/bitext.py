"""The sentences of a comparison, read once from the user's files and cleaned."""

from __future__ import annotations

import hashlib
import logging
import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import read_parallel, write_text

log = logging.getLogger(__name__)

Pair = tuple[str, ...]  # a sentence and its translation

# What the stock reader and tokeniser take for markup, wherever it stands in a line.
MARKUP = re.compile("</s>|￨|｟_mask_before_｠")

# For `str.translate`: what is not text, though XML or JSON may hold it. Word writes a line break
# as 11, a non-breaking hyphen as 30 and an optional hyphen as 31.
CONTROLS = {
    **dict.fromkeys([*range(9), 11, 12, *range(14, 30), 0xFFFE, 0xFFFF], " "),
    **dict.fromkeys([31, *range(0xD800, 0xE000)], ""),
    30: "-",
}


class NoPairs(InputError):
    """A corpus that is empty or in other languages. Among others, it is left out."""


class Row(NamedTuple):
    """A cleaned pair, and where it stands in its file."""

    line: int
    source: str
    target: str
    malformed: bool = False


@dataclass(frozen=True)
class Bitext:
    """Sentences and their translations, none of them blank."""

    sources: Sequence[str]
    targets: Sequence[str]
    other_references: Sequence[Sequence[str]] = ()  # further translations, which may have blanks

    @classmethod
    def of(cls, pairs: Iterable[Pair]) -> Bitext:
        sources, targets, *others = zip(*pairs)
        return cls(sources, targets, tuple(others))

    @property
    def references(self) -> list[Sequence[str]]:
        return [self.targets, *self.other_references]

    def __len__(self) -> int:
        return len(self.sources)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256("\n".join([*self.sources, *self.targets]).encode()).hexdigest()

    @cached_property
    def words(self) -> int:
        """Of the targets."""
        return sum(line.count(" ") + 1 for line in self.targets)

    def pairs(self) -> Iterator[Pair]:
        return zip(self.sources, self.targets)

    def reversed(self) -> Bitext:
        return Bitext(self.targets, self.sources)

    def sample(self, size: int) -> Bitext:
        """At most `size` pairs, spread evenly so that every part of the text has its share."""
        size = min(size, len(self))
        return self.select([n * len(self) // size for n in range(size)])

    def shuffled(self) -> Bitext:
        return self.select(random.Random(0).sample(range(len(self)), len(self)))

    def select(self, rows: Sequence[int]) -> Bitext:
        sides = (self.sources, *self.references)
        return Bitext.of(tuple(side[row] for side in sides) for row in rows)

    def write(self, prefix: Path, suffixes: Sequence[str] = ("src", "tgt")) -> None:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        for suffix, lines in zip(suffixes, (self.sources, self.targets)):
            write_text(f"{prefix}.{suffix}", "".join(line + "\n" for line in lines))


def data_file(prefix: Path, language: str) -> Path:
    """Returns `<prefix>.<language>`, or its compressed form where there is no plain one."""
    plain = Path(f"{prefix}.{language}")
    packed = [path for kind in ("gz", "bz2", "xz") if (path := Path(f"{plain}.{kind}")).exists()]
    if plain.exists() or not packed:
        return plain
    if packed[1:]:
        raise InputError(f"{' and '.join(map(str, packed))} both exist. Keep only one of them.")
    return packed[0]


def read_bitext(
    prefix: Path,
    languages: Sequence[str],
    max_words: int | None = None,
    other_references: Sequence[Path] = (),
) -> Bitext:
    return Bitext.of(usable_pairs(prefix, languages, max_words, other_references))


def usable_pairs(
    prefix: Path,
    languages: Sequence[str],
    max_words: int | None = None,
    other_references: Sequence[Path] = (),
) -> Iterator[Pair]:
    """The pairs of `<prefix>.<language>` that every system can take. The log tells of the rest."""
    paths = [str(data_file(prefix, language)) for language in languages]
    counts: Counter[str | None] = Counter()
    first_line: dict[str | None, int] = {}
    for number, pair in enumerate(read_parallel(*paths, *other_references), 1):
        fault = fault_of(pair[:2], max_words)
        counts[fault] += 1
        first_line.setdefault(fault, number)
        if fault is None:
            yield pair
    files = " and ".join(paths)
    for fault in filter(None, counts):
        log.warning(
            f"{files}: leaving out {counts[fault]} of {number} pairs for {fault}, "
            f"the first at line {first_line[fault]}"
        )
    if not counts[None]:
        raise InputError(f"{files} hold no pair of sentences to use")


def fault_of(pair: Sequence[str], max_words: int | None) -> str | None:
    """Why training cannot take these sentences, if it cannot."""
    for line in pair:
        if not any(map(str.isprintable, line.replace(" ", ""))):
            return "a blank side"
        if markup := MARKUP.search(line):
            return f"holding {markup[0]}, which is markup to OpenNMT-py"
        if max_words and line.count(" ") >= max_words:
            return f"more than {max_words} words"
    return None
