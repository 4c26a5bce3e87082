"""Tells which of a corpus's two languages a tag such as `pt_BR`, `eng` or `Turkish` names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from iso639 import Lang, is_language

from onmt_lmm.text.languages import language_code, standard_tag

_SUBTAGS = re.compile(r"(-([a-z]{2}|[a-z]{4}|\d{3}))*")  # of a region or a script


def is_tag(text: str) -> bool:
    """Whether this is a known language, with at most a script and a region after it."""
    code = language_code(text)
    return is_language(code) and bool(_SUBTAGS.fullmatch(standard_tag(text), len(code)))


def macrolanguage(code: str) -> str | None:
    """Returns `sw` for `swh`, and `zh` for `cmn`."""
    macro = Lang(code).macro() if is_language(code) else None
    return (macro.pt1 or macro.pt3) if macro else None


@lru_cache(1000)
def closeness(tag: str, language: str) -> int:
    """Is 3 for the same tag, 2 for `en` and `en-US`, 1 for `zh` and `cmn`, and otherwise 0."""
    short, long = sorted(map(standard_tag, (tag, language)), key=len)
    if short == long:
        return 3
    if long.startswith(short + "-"):
        return 2
    a, b = short.partition("-")[0], long.partition("-")[0]
    return int(a == macrolanguage(b) or b == macrolanguage(a))


def side_of(tag: str, languages: Sequence[str]) -> int | None:
    """Returns 0 for the source, 1 for the target, and None for a tag that is nearer to neither."""
    source, target = (closeness(tag, language) for language in languages)
    return None if source == target else int(target > source)


def closest(tags: Sequence[str], languages: Sequence[str], side: int) -> int | None:
    """Returns the place of the tag that best names one side's language, if any does."""
    own = [place for place, tag in enumerate(tags) if side_of(tag, languages) == side]
    return max(own, key=lambda place: closeness(tags[place], languages[side]), default=None)
