"""The symbols that words are spelled with: a few fixed ones, then the characters."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import PathLike, clean, raw_lines
from onmt_lmm.text.words import Word

# The first four are OpenNMT-py's own. None is one character long, so no text can be taken for one.
SPECIALS = ("<unk>", "<blank>", "<s>", "</s>", "</w>", "<￭", "￭>")
UNKNOWN, PAD, START, END_OF_SENTENCE, END_OF_WORD, JOIN_LEFT, JOIN_RIGHT = range(len(SPECIALS))

Spelling = tuple[int, ...]

# What subword models add to a token: joiners, spacers, subword-nmt's `@@`, case markup, raw bytes.
_MARKUP = re.compile(r"[￭▁]|@@$|｟mrk_\w+｠|^<0x[0-9A-F]{2}>$|％[0-9A-F]{4}")


class Inventory:
    """Spells words as symbol ids and reads them back."""

    def __init__(self, symbols: Sequence[str]) -> None:
        self.symbols = tuple(symbols)
        self._ids = {symbol: index for index, symbol in enumerate(self.symbols)}

    @classmethod
    def of(cls, characters: Iterable[str]) -> Inventory:
        return cls([*SPECIALS, *sorted(set(characters) - {" "})])

    def __len__(self) -> int:
        return len(self.symbols)

    def extended(self, extra: Sequence[str]) -> Inventory:
        """With a sentence's extra symbols, each of which is a character or a whole word."""
        return Inventory([*self.symbols, *extra]) if extra else self

    def unknown(self, text: str) -> list[str]:
        return [character for character in text if character not in self._ids]

    def spell(self, word: Word) -> Spelling:
        whole = self._ids.get(word.text, UNKNOWN) >= len(SPECIALS)
        return (
            *[JOIN_LEFT] * word.joins_left,
            *[self._ids.get(unit, UNKNOWN) for unit in ([word.text] if whole else word.text)],
            *[JOIN_RIGHT] * word.joins_right,
            END_OF_WORD,
        )

    def read(self, ids: Iterable[int]) -> list[Word]:
        """The words in any sequence of ids. Misplaced symbols and empty words are left out."""
        words: list[Word] = []
        current: list[int] = []
        for index in (*ids, END_OF_WORD):
            if index != END_OF_WORD:
                current.append(index)
                continue
            if text := "".join(self.symbols[i] for i in current if len(SPECIALS) <= i < len(self)):
                words.append(Word(text, current[0] == JOIN_LEFT, current[-1] == JOIN_RIGHT))
            current = []
        return words


def vocabulary_counts(path: PathLike) -> dict[str, float]:
    """The tokens of an OpenNMT-py vocabulary file, cleaned as text is. No count is infinity."""
    counts: dict[str, float] = {}
    for number, line in enumerate(raw_lines(path), 1):
        counted = re.fullmatch(r"(.*)\s(\d+)\s*", line, re.DOTALL)
        if not counted and len(clean(line).split()) > 1:
            raise InputError(f"{path}, line {number}: not a token and its count, a whole number.")
        for token in clean(counted[1] if counted else line).split():
            counts[token] = counts.get(token, 0) + (int(counted[2]) if counted else math.inf)
    return counts


def characters_of(tokens: Iterable[str]) -> set[str]:
    return {character for t in tokens if t not in SPECIALS for character in _MARKUP.sub("", t)}


def written_length(token: str) -> int:
    """How many characters a subword adds to the text. A raw byte that starts one counts as it."""
    return len(_MARKUP.sub("", token)) + bool(re.fullmatch(r"<0x[0-7C-F][0-9A-F]>", token))


def written(token: str) -> str:
    """A subword's text, less its markup and any space."""
    return "".join(_MARKUP.sub("", token).split())
