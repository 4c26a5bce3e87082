"""The words after which a full stop need not end a sentence, in each language."""

from __future__ import annotations

from functools import cache
from importlib import import_module

import regex

from onmt_lmm.text.letters import VOWELS, unmarked

# These write an ordinal as a number and a stop: 2. Dünya Savaşı, am 3. Oktober, II. Murat.
_WITH_ORDINAL_STOP = (
    "bs cnr cs da de dsb et eu fi fo gsw hr hsb hu is kl krl ku lb lv mk nb nds nn no pl rm se "
    "sh sk sl sma smj smn sms sr tr"
)
ORDINAL_STOP = frozenset(_WITH_ORDINAL_STOP.split())
ORDINAL = regex.compile(r"(?:\d{1,3}\.?[-–/])?\d{1,3}|[IVX]{1,6}")

_EVERYWHERE = "prof inc co"
# What spaCy lacks. A word with no vowel needs no listing.
_CZECH = (
    "např popř resp odst písm obr tab kap čís nám ul ing mudr judr phdr rndr mvdr doc gen sv "
    "mil tis stol příp kupř pí"
)
_OWN = {
    "en": "Capt Col Det Fig Gen Hon Insp Lieut Maj Reps Sens Supt approx viz",
    "cs": _CZECH,
    "sk": f"{_CZECH} napr príp ods stor",
    "pl": "ul al im inż hab doc gen red zob por art ust godz tys woj pow ok tzw ks św",
    "hr": "tzv npr vidi god ul doc dipl ing gđa sv čl",
    "lv": "piem utt lpp gad",
    "et": "lk nt vt hr pr",
}
_SPACY_CODES = {"no": "nb", "bs": "hr"}
# An initial, or short runs of letters with stops between them. One Korean syllable is a word.
_INITIALS = regex.compile(
    r"(?![\p{Hangul}\p{Han}\p{Hiragana}\p{Katakana}])\p{L}\p{M}*|(?:[\p{L}\p{M}]{1,3}\.-?)+\p{L}+"
)
_ALPHABETIC = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}]+")


def looks_abbreviated(word: str) -> bool:
    """Whether it is initials, or has no vowel, as bkz, vgl and Mr have none."""
    if _INITIALS.fullmatch(word):
        return True
    return bool(_ALPHABETIC.fullmatch(word)) and VOWELS.isdisjoint(unmarked(word.lower()))


@cache
def listed(language: str) -> frozenset[str]:
    """A language's abbreviations, without their stop. Each is as it is written, and in capitals.

    Case matters, since Ill. and Wash. are abbreviations where ill and wash are words.
    """
    code = _SPACY_CODES.get(language, language)
    try:
        known = import_module(f"spacy.lang.{code}.tokenizer_exceptions").TOKENIZER_EXCEPTIONS
    except ModuleNotFoundError:
        known = {}
    words = [word[:-1] for word in known if word.endswith(".")]
    words += f"{_EVERYWHERE} {_OWN.get(code, '')}".split()
    return frozenset(form for word in words for form in (word, word.capitalize(), word.upper()))
