"""Putting words into capitals and back, where languages differ from `str.upper` and `lower`."""

from __future__ import annotations

import unicodedata
from functools import partial
from typing import NamedTuple

import regex

_INITIAL = regex.compile(r"^\P{Alnum}*\K(?:ij|IJ|\p{L})")
_OWN_CASE = regex.compile(r"\P{Alnum}*(?:\p{Ll}+\p{Lu}|µ)")  # iPhone, isiZulu, hÉireann, µg
# The letters that Irish puts before a name stay small: POBLACHT NA hÉIREANN.
_IRISH_PREFIX = regex.compile(
    r"\P{Alnum}*(?:[hnt](?=[AEIOUÁÉÍÓÚ])|m(?=B)|g(?=C)|n(?=[DG])|bh(?=F)|b(?=P)|t(?=S)|d(?=T))"
    r"(?=.\p{Ll})"
)
_GREEK = regex.compile(r"\p{Greek}")
# These three read decomposed text. An accent shows that the ι or υ after it is a syllable of its
# own, so without the accent that letter needs a diaeresis.
_GREEK_HIATUS = regex.compile(r"(?<=[αεηουΑΕΗΟΥ]\p{M}?[\u0300\u0301\u0342])[ιυ](?!\p{M})")
_GREEK_ACCENTS = regex.compile(r"(?<=\p{Greek}\p{M}{0,3})[\u0300-\u0306\u0313\u0314\u0342]")
_GREEK_OR = regex.compile(r"\P{L}*[ηΗ]\u0301\P{L}*")  # Its accent tells it from the article.
_GREEK_VOWEL = regex.compile(r"[αεηιουωϊϋ]")
_STRESSED_VOWELS = 6  # The accent is on one of the last three syllables, each of one or two vowels.

_composed = partial(unicodedata.normalize, "NFC")


class Capitals(NamedTuple):
    """How a language writes them. What the script alone decides needs no setting."""

    dotted_i: bool = False  # The capital of i is İ, as in Turkish.
    capital_ij: bool = False  # A word that starts with ij starts with IJ, as in Dutch.

    def upper(self, word: str) -> str:
        if _GREEK.search(word):
            word = unicodedata.normalize("NFD", word)
            if not _GREEK_OR.fullmatch(word):
                word = _GREEK_ACCENTS.sub("", _GREEK_HIATUS.sub("\\g<0>\u0308", word))
        kept = found.end() if (found := _IRISH_PREFIX.match(word)) else 0
        rest = word[kept:].replace("և", "եվ")  # `upper` would give the classical spelling.
        rest = rest.replace("i", "İ") if self.dotted_i else rest
        # The capital of the micro sign would make a microgram look like a milligram.
        return _composed(word[:kept] + "µ".join(map(str.upper, rest.split("µ"))))

    def capitalised(self, word: str) -> str:
        """With a first capital. Title case is not upper case for ǆ, and Georgian has none."""

        def capital(found: regex.Match[str]) -> str:
            if found[0] == "IJ" or (found[0] == "ij" and self.capital_ij):
                return "IJ"
            return self.upper(found[0]).title() if found[0][0] in "iև" else found[0].title()

        return word if _OWN_CASE.match(word) else _composed(_INITIAL.sub(capital, word))


def lower_forms(word: str) -> list[str]:
    """What a word in capitals may be in lower case, in any language. The plainest comes first."""
    plain, dotless = (each.replace("İ", "i").lower() for each in (word, word.replace("I", "ı")))
    forms = [plain, dotless, "ß".join(plain.rsplit("ss", 1)), plain.replace("ss", "ß", 1)]
    for vowel in [*_GREEK_VOWEL.finditer(plain)][-_STRESSED_VOWELS:]:
        head, tail = plain[: vowel.end()], plain[vowel.end() :]
        tail = {"ϊ": "ι", "ϋ": "υ"}.get(tail[:1], tail[:1]) + tail[1:]
        forms.append(_composed(f"{head}\u0301{tail}"))
    return [*dict.fromkeys(forms)]


def with_lower_initial(word: str) -> list[str]:
    """What a capitalised word may be without its capital, in any language."""
    return [
        _INITIAL.sub(lambda found, i=i: found[0].replace("İ", "i").replace("I", i).lower(), word)
        for i in "iı"
    ]
