"""What a word is: a reversible split of text that takes punctuation off.

Changing a rule here changes what stored models mean, and so needs a new checkpoint format.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import pyonmttok

from onmt_lmm.text.files import clean

_JOINER = "￭"
_TOKENIZER = pyonmttok.Tokenizer("conservative", joiner_annotate=True)

# What belongs to its word though pyonmttok would split there: an apostrophe before a suffix
# (İstanbul'da), the zero-width joiners of Persian, a soft hyphen, and subword-nmt's marker.
_INSIDE_WORD = re.compile(
    r"(?<=[\w\u0300-\u036f\u064b-\u065f])(?:['’\u00ad\u200c\u200d](?=\w)|@@(?= |$))"
)
# Characters that pyonmttok reads as markup or rewrites.
_RESERVED = frozenset("￭▁￨％＃：｟｠\ufffd")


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


def split_words(text: str) -> list[Word]:
    """The words of `clean(text)`, from which `join_words` gives that text back.

    pyonmttok places the boundaries on a stand-in of the same length, and the words are cut from
    the text itself, so no character is lost or changed.
    """
    text = clean(text)
    stand_in = _INSIDE_WORD.sub(lambda match: "x" * len(match[0]), text).translate(_STAND_INS)
    words, start = [], 0
    for token in _TOKENIZER(stand_in):
        start += text[start] == " "
        end = start + len(token.strip(_JOINER))
        words.append(Word(text[start:end], token[0] == _JOINER, token[-1] == _JOINER))
        start = end
    return words


def join_words(words: Iterable[Word]) -> str:
    parts, joined = [], True
    for word in words:
        parts.append(word.text if joined or word.joins_left else " " + word.text)
        joined = word.joins_right
    return "".join(parts)


def has_letter(word: str) -> bool:
    """False for punctuation and numbers."""
    return any(map(str.isalpha, word))


def lower_initial(word: str) -> str:
    """Without a sentence's capital, and as long as before. Turkish has both I/ı and İ/i."""
    return word[:1].lower()[:1].replace("ı", "i") + word[1:]
