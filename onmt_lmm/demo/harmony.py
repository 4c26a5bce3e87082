"""How a Turkish suffix takes its shape from the word before it."""

import re

_VOWELS = "aıoueiöü"
_HARMONY = {"A": dict(zip(_VOWELS, "aaaaeeee")), "I": dict(zip(_VOWELS, "ııuuiiüü"))}
_VOICELESS = "çfhkpsşt"
_SOFTENED = {"p": "b", "ç": "c", "k": "ğ"}


def attach(word: str, *suffixes: str) -> str:
    """In a suffix, A is a or e, I is ı, i, u or ü, and D is d or t.

    A first letter in brackets is there only if it keeps two vowels, or two consonants, apart.
    """
    for suffix in filter(None, suffixes):
        after_vowel = word[-1] in _VOWELS
        if optional := re.match(r"\((.)\)(.*)", suffix):
            suffix = optional[1] * (after_vowel != (optional[1] in _HARMONY)) + optional[2]
        if suffix[0] in _HARMONY and after_vowel:
            word = word[:-1]
        elif suffix[0] in _HARMONY and len(_vowels(word)) > 1:
            word = word[:-1] + _SOFTENED.get(word[-1], word[-1])
        for letter in suffix:
            if letter in _HARMONY:
                letter = _HARMONY[letter][_vowels(word)[-1]]
            elif letter == "D":
                letter = "t" if word[-1] in _VOICELESS else "d"
            word += letter
    return word


def _vowels(word: str) -> list[str]:
    return [letter for letter in word if letter in _VOWELS]
