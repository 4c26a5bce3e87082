"""The symbols that words are spelled with: a few fixed ones, then the characters."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, repeat
from typing import Callable

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import PathLike, clean, raw_lines
from onmt_lmm.text.memo import memoised
from onmt_lmm.text.words import Split, Word, split_words

# The first four are OpenNMT-py's own. None is one character long, so no text can be taken for one.
SPECIALS = ("<unk>", "<blank>", "<s>", "</s>", "</w>", "<￭", "￭>")
UNKNOWN, PAD, START, END_OF_SENTENCE, END_OF_WORD, JOIN_LEFT, JOIN_RIGHT = range(len(SPECIALS))

Spelling = tuple[int, ...]

# What subword models add to a token: joiners, spacers, subword-nmt's `@@`, case markup, raw bytes.
_MARKUP = re.compile(r"[￭▁]|@@$|｟mrk_\w+｠|^<0x[0-9A-F]{2}>$|％[0-9A-F]{4}")
# White space, which no symbol holds, stands for the fixed symbols while ids are read.
_END, _LEFT, _RIGHT, _OTHER = "\n\t\r\v"
_EMPTY_WORDS = re.compile(f"{_END}[{_END}{_LEFT}{_RIGHT}{_OTHER}]*{_END}")


class Inventory:
    """Spells words as symbol ids and reads them back."""

    def __init__(self, symbols: Sequence[str], split: Split = split_words) -> None:
        self.symbols, self.split = tuple(symbols), split
        self._ids = dict(zip(self.symbols, range(len(self.symbols))))

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.symbols)

    @classmethod
    def of(cls, characters: Iterable[str]) -> Inventory:
        return cls([*SPECIALS, *sorted(set(characters) - {" "})])

    def __len__(self) -> int:
        return len(self.symbols)

    def extended(self, extra: Sequence[str]) -> Inventory:
        """With a sentence's extra symbols, each of which is a character or a whole word."""
        return Inventory([*self.symbols, *extra], self.split) if extra else self

    def unknown(self, text: str) -> list[str]:
        return [] if self._known.issuperset(text) else [c for c in text if c not in self._known]

    def spell(self, word: Word) -> Spelling:
        text, left, right = word
        whole = self._ids.get(text, UNKNOWN)
        ids = [whole] if whole >= len(SPECIALS) else map(self._ids.get, text, repeat(UNKNOWN))
        if left or right:
            return (*[JOIN_LEFT] * left, *ids, *[JOIN_RIGHT] * right, END_OF_WORD)
        return (*ids, END_OF_WORD)

    def spell_pieces(self, pieces: Iterable[str]) -> list[Spelling]:
        """The spellings of the words of a text, given what stands between its spaces."""
        return [*chain.from_iterable(map(self._spelled, pieces))]

    @cached_property
    def _spelled(self) -> Callable[[str], tuple[Spelling, ...]]:
        return memoised(lambda piece: (*map(self.spell, self.split(piece)),))

    def word(self, ids: Sequence[int]) -> Word:
        """The word that some ids spell. Misplaced symbols are left out, so it may have no text."""
        symbols, first = self.symbols, len(SPECIALS)
        ids = ids[:-1] if ids and ids[-1] == END_OF_WORD else ids
        if not (text := "".join([symbols[i] for i in ids if first <= i < len(symbols)])):
            return Word("")
        return Word(text, ids[0] == JOIN_LEFT, ids[-1] == JOIN_RIGHT)

    def read(self, ids: Iterable[int]) -> list[Word]:
        """The words in any sequence of ids, less the empty ones."""
        every, words, start = (*ids, END_OF_WORD), [], 0
        while start < len(every):
            end = every.index(END_OF_WORD, start)
            if (word := self.word(every[start:end])).text:
                words.append(word)
            start = end + 1
        return words

    def text(self, ids: Iterable[int]) -> str:
        """`join_words` of what `read` gives, with no loop over words."""
        marked = "".join(map(self._marks.get, ids, repeat(_OTHER)))
        text = _EMPTY_WORDS.sub(_END, _END + marked + _END)
        for joint in (_RIGHT + _END + _LEFT, _RIGHT + _END, _END + _LEFT):
            text = text.replace(joint, _OTHER)
        text = text.replace(_LEFT, "").replace(_RIGHT, "").replace(_OTHER, "")
        return text.strip(_END).replace(_END, " ")

    @cached_property
    def _marks(self) -> dict[int, str]:
        marks = dict(enumerate(self.symbols[len(SPECIALS) :], len(SPECIALS)))
        return marks | {END_OF_WORD: _END, JOIN_LEFT: _LEFT, JOIN_RIGHT: _RIGHT}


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
