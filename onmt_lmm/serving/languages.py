"""Which model a request means, from the language codes that it gives."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from iso639 import Lang, is_language
from scipy.special import softmax

from onmt_lmm.api import Model
from onmt_lmm.errors import InputError
from onmt_lmm.text.languages import identifier, language_code, standard_tag

_SAMPLE = 2000  # characters, which are enough to tell a language


class Direction(NamedTuple):
    source: str
    target: str
    model: Model


def name_of(code: str) -> str:
    name = Lang(language_code(code)).name if is_language(language_code(code)) else code
    return name.partition(" (")[0]  # as in "Swahili (macrolanguage)"


def _matching(asked: str, codes: Iterable[str]) -> list[str]:
    """`en-GB` and `eng` mean `en`, unless a model has just that code."""
    codes = [*codes]
    same = [code for code in codes if standard_tag(code) == standard_tag(asked)]
    return same or [code for code in codes if language_code(code) == language_code(asked)]


class Languages:
    def __init__(self, directions: Sequence[Direction]) -> None:
        self.directions = directions
        pairs = [(each.source, each.target) for each in directions]
        if twice := next((pair for pair in pairs if pairs.count(pair) > 1), None):
            raise InputError(
                "two models translate {} into {}. Tell them apart with -languages.".format(*twice)
            )

    def listed(self) -> list[dict[str, Any]]:
        codes = dict.fromkeys(code for each in self.directions for code in each[:2])
        return [
            {
                "code": code,
                "name": name_of(code),
                "targets": [each.target for each in self.directions if each.source == code],
            }
            for code in codes
        ]

    def into(self, target: str) -> list[Direction]:
        codes = _matching(target, (each.target for each in self.directions))
        if not codes:
            raise InputError(f"{target} is not supported as a target language")
        return [each for each in self.directions if each.target in codes]

    def between(self, source: str, target: str) -> Direction:
        directions = self.into(target)
        codes = _matching(source, (each.source for each in directions))
        if not codes:
            raise InputError(f"{target} is not available as a target language from {source}")
        return next(each for each in directions if each.source in codes)


def detected(text: str, codes: Iterable[str]) -> list[dict[str, Any]]:
    """These languages, likeliest first, each with its confidence from 0 to 100."""
    scores, codes = dict(identifier().rank(text[:_SAMPLE])), [*dict.fromkeys(codes)]
    least = min(scores.values())
    shares = softmax([scores.get(language_code(code), least) for code in codes])
    ranked = sorted(zip(shares.tolist(), codes), key=lambda each: -each[0])
    return [{"confidence": round(100 * share, 1), "language": code} for share, code in ranked]
