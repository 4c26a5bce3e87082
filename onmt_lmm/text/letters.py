"""What can be said of letters without knowing the language."""

from __future__ import annotations

import unicodedata

import regex

# Of the Latin, Cyrillic and Greek alphabets, in lower case and without their marks.
VOWELS = frozenset("aeiouyıæøœəɛɔаеиоуыэюяіїєъәөүұαεηιουω")
_MARKS = regex.compile(r"[\p{Mn}&&\p{Script=Inherited}]", regex.VERSION1)


def folded(word: str) -> str:
    """The word as it is compared in any case. Turkish has both I/ı and İ/i."""
    return word.replace("İ", "i").replace("ı", "i").casefold()


def unmarked(text: str) -> str:
    """The text without accents and vowel points. The vowel signs of Indic scripts stay."""
    return _MARKS.sub("", unicodedata.normalize("NFD", text))
