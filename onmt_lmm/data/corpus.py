"""One pass over a corpus before training: is it usable, how large, in which characters."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from onmt_lmm.data.lengths import LengthLimit, characters
from onmt_lmm.errors import InputError
from onmt_lmm.log import progress, warn
from onmt_lmm.text.files import (
    LONGEST_SENTENCE,
    LONGEST_WORD,
    clean,
    excess,
    raw_lines,
    read_parallel,
)

_SUBWORD_MARKER = re.compile(r"@@ |[￭▁]")
_SEGMENTED_SHARE = 0.02  # A file with markers in a larger share of its lines is segmented.


@dataclass(frozen=True)
class Corpus:
    name: str
    source: str
    target: str
    weight: int
    size: int  # in usable pairs
    checksum: int  # of those pairs
    characters: frozenset[str]  # of the target
    lengths: LengthLimit

    def pairs(self) -> Iterator[tuple[str, ...]]:
        return usable_pairs(self.source, self.target)

    def untidy_pairs(self) -> Iterator[tuple[str, ...]]:
        """The usable pairs that cleaning has changed, such as those of decomposed text."""
        for stored in zip(raw_lines(self.source, cut=True), raw_lines(self.target, cut=True)):
            pair = (*map(clean, stored),)
            if pair != (*map(str.strip, stored),) and _is_usable(pair):
                yield pair


def _is_usable(pair: tuple[str, ...]) -> bool:
    return all(pair) and not any(map(excess, pair))


def usable_pairs(source: str, target: str) -> Iterator[tuple[str, ...]]:
    return filter(_is_usable, read_parallel(source, target, cut=True))


def survey(
    name: str, source: str, target: str, weight: int, *, spelled: bool, on_blank: str
) -> Corpus:
    """`on_blank` is "silent", "warning" or "error", for a pair with a blank side."""
    seen: set[str] = set()
    lengths = Counter[tuple[int, int]]()
    size = segmented = blank = checksum = 0
    overlong: list[int] = []
    pairs = progress(read_parallel(source, target, cut=True), f"Checking {name}", "pairs")
    for number, pair in enumerate(pairs, 1):
        if any(map(excess, pair)):
            overlong.append(number)
        elif all(pair):
            size += 1
            seen.update(pair[1])
            lengths[characters(pair[0]), characters(pair[1])] += 1
            checksum = zlib.crc32("\n".join(pair).encode(), checksum)
            segmented += spelled and _SUBWORD_MARKER.search(pair[1]) is not None
        elif on_blank == "error":
            raise InputError(f"{target if pair[0] else source}, line {number}: the line is blank.")
        else:
            blank += 1
    if not size:
        raise InputError(f"{source} and {target} hold no sentence pair.")
    if blank and on_blank == "warning":
        warn(f"skipping {blank} pairs of {name} with a blank side.")
    if overlong:
        warn(
            f"skipping {len(overlong)} pairs of {name} with over {LONGEST_SENTENCE:,} "
            f"characters or a word of over {LONGEST_WORD:,}, the first at line {overlong[0]}."
        )
    if segmented > _SEGMENTED_SHARE * size:
        warn(
            f"{target} is already segmented into subwords, so the model will spell "
            "those pieces and their markers, not words. Give it the raw text."
        )
    limit = LengthLimit.learn(lengths)
    return Corpus(name, source, target, weight, size, checksum, frozenset(seen), limit)
