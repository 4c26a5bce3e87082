"""What can be said of letters without knowing the language."""

from __future__ import annotations

import unicodedata
from functools import lru_cache
from itertools import takewhile

import regex

# Of the Latin, Cyrillic and Greek alphabets, in lower case and without their marks.
VOWELS = frozenset("aeiouyıæøœəɛɔаеиоуыэюяіїєъәөүұαεηιουω")
_FAMILIES = "bpfv dtđŧð gkhc cszjg tc бпфв дт гкхч цчзжсшщ βπφψ δτθσζ γκχξ"
_KINDRED = {(a, b) for family in _FAMILIES.split() for a in family for b in family}
_MARKS = regex.compile(r"[\p{Mn}&&\p{Script=Inherited}]", regex.VERSION1)


def folded(word: str) -> str:
    """The word as it is compared in any case. Turkish has both I/ı and İ/i."""
    return word.replace("İ", "i").replace("ı", "i").casefold()


def shared_start(one: str, other: str) -> int:
    """How many first letters the two have in common."""
    return sum(takewhile(bool, map(str.__eq__, one, other)))


@lru_cache(1024)
def is_vowel(letter: str) -> bool:
    return unmarked(letter.lower()) in VOWELS


def are_kindred(one: str, other: str) -> bool:
    """Whether inflection often turns one of these unmarked consonants into the other."""
    return (one, other) in _KINDRED


def unmarked(text: str) -> str:
    """The text without accents and vowel points. The vowel signs of Indic scripts stay."""
    return _MARKS.sub("", unicodedata.normalize("NFD", text))
