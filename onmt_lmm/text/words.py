"""What a word is: a reversible split of text that takes punctuation off.

Changing a rule here changes what stored models mean, and so needs a new checkpoint format.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from itertools import chain
from typing import Callable, NamedTuple

import pyonmttok

from onmt_lmm.text.files import clean
from onmt_lmm.text.memo import memoised

_JOINER = "￭"
_TOKENIZER = pyonmttok.Tokenizer("conservative", joiner_annotate=True)

# The most symbols in a word's spelling: its characters, a joiner on each side and its end.
LONGEST_SPELLING = 256
_LONGEST_TEXT = LONGEST_SPELLING - 3

# What belongs to its word though pyonmttok would split there: an apostrophe before a suffix
# (İstanbul'da), the zero-width joiners of Persian, a soft hyphen, and subword-nmt's marker.
_INSIDE_WORD = re.compile(
    r"(?<=[\w\u0300-\u036f\u064b-\u065f])(?:['’\u00ad\u200c\u200d](?=\w)|@@(?= |$))"
)
# Characters that pyonmttok reads as markup or rewrites.
_RESERVED = frozenset("￭▁￨％＃：｟｠\ufffd")

# These are words of their own: a placeholder, and emoji that a joiner makes one.
_EMOJI = r"[\u2190-\u2bff\U0001f000-\U0001faff][\ufe0f\U0001f3fb-\U0001f3ff]?"
_PROTECTED = re.compile(
    rf"｟[^｟｠￭￨ ]{{1,{_LONGEST_TEXT - 2}}}｠|{_EMOJI}(?:\u200d{_EMOJI}){{1,9}}"
)
# And these belong to the letter or mark before them, in any script.
_ZERO_WIDTH = re.compile(r"[\u00ad\u180e\u200c\u200d\u2060]+")


class Word(NamedTuple):
    """A word or a punctuation mark, and on which sides it touches its neighbour."""

    text: str
    joins_left: bool = False
    joins_right: bool = False

    def __str__(self) -> str:
        return _JOINER * self.joins_left + self.text + _JOINER * self.joins_right


class _StandIns(dict[int, str]):
    """A `str.translate` table that hides what pyonmttok would drop or rewrite."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category[0] == "M":  # a mark after a space would swallow the space
            self[code] = "x"
        elif category[0] == "C" or character in _RESERVED:
            self[code] = "*"
        else:
            self[code] = character
        return self[code]


_STAND_INS = _StandIns()


Split = Callable[[str], list[Word]]


def split_words(text: str) -> list[Word]:
    """The words of `clean(text)`, from which `join_words` gives that text back.

    Placeholders and words with zero-width joiners stay whole, and a word that is too long to spell
    is cut into joined parts. No rule looks past a space.
    """
    return [*chain.from_iterable(map(_remembered, clean(text).split()))]


def _split_of_format_1(text: str) -> list[Word]:
    """Its models learnt words that were neither kept whole nor cut, so they cannot be converted."""
    return [word for piece in clean(text).split() for word in _cut(piece, _stand_in(piece))]


def stored_split(protect_words: bool) -> Split:
    """The split of a stored model. All other code is handed that, and knows of no other."""
    return split_words if protect_words else _split_of_format_1


def split_piece(text: str) -> tuple[Word, ...]:
    """The words of what stands between two spaces of a clean text."""
    if not text.isascii():
        words = _cut(text, _protected(text, _stand_in(text)))
    else:
        words = [Word(text)] if text.isalpha() else _cut(text, _stand_in(text))
    if len(text) > _LONGEST_TEXT:
        return (*chain.from_iterable(map(_parts, words)),)
    return (*words,)


_remembered = memoised(split_piece)


def _stand_in(text: str) -> str:
    return _INSIDE_WORD.sub(lambda match: "x" * len(match[0]), text).translate(_STAND_INS)


def _cut(text: str, stand_in: str) -> list[Word]:
    """pyonmttok places the boundaries on a stand-in of the same length, and the words are cut from
    the text itself, so no character is lost or changed."""
    words, start = [], 0
    for token in _TOKENIZER(stand_in):
        end = start + len(token.strip(_JOINER))
        words.append(Word(text[start:end], token[0] == _JOINER, token[-1] == _JOINER))
        start = end
    return words


def _protected(text: str, stand_in: str) -> str:
    if text.isalpha():
        return stand_in
    characters = [*stand_in]
    for found in _ZERO_WIDTH.finditer(text):
        start, end = found.span()
        if stand_in[start - 1 : start].isalnum():
            characters[start:end] = "x" * (end - start)
    for found in _PROTECTED.finditer(text):
        start, end = found.span()
        characters[start:end] = f"｟{'x' * (end - start - 2)}｠"
    return "".join(characters)


def _parts(word: Word) -> list[Word]:
    starts = range(0, len(word.text), _LONGEST_TEXT)
    return [
        Word(
            word.text[start : start + _LONGEST_TEXT],
            word.joins_left or start > 0,
            word.joins_right and start == starts[-1],
        )
        for start in starts
    ]


def is_protected(word: str) -> bool:
    """Whether a word is a placeholder or an emoji, which has no morphs."""
    return _PROTECTED.fullmatch(word) is not None


def join_words(words: Iterable[Word]) -> str:
    parts, joined = [], True
    for word in words:
        parts.append(word.text if joined or word.joins_left else " " + word.text)
        joined = word.joins_right
    return "".join(parts)


def has_letter(word: str) -> bool:
    """False for punctuation, numbers and placeholders."""
    return any(map(str.isalpha, word)) and not is_protected(word)


def lower_initial(word: str) -> str:
    """Without a sentence's capital, and as long as before. Turkish has both I/ı and İ/i."""
    return word[:1].lower()[:1].replace("ı", "i") + word[1:]


def with_initial_of(word: str, form: str) -> str:
    """Another form of a word, which was made from its `lower_initial`, with the word's capital."""
    initial = word[:1]
    if form[:1] == lower_initial(initial):
        return initial + form[1:]
    return form[:1].upper() + form[1:] if initial.isupper() else form
