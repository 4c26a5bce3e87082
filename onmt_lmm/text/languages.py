"""Which language a tag names, or a text is written in.

Both libraries are slow to import, and most translations need neither.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

_SUFFIX = re.compile(
    r"\.(?!src|tgt|trg|txt|tok|bpe|gz|xz)([a-z]{2,3}(?:[_-]\w+)?)(?:\.(?:gz|xz|bz2))?$"
)


def language_of(corpus: Mapping[str, Any], side: str) -> str | None:
    """What a corpus's config names for `src` or `tgt`, or else the suffix of that side's file."""
    suffix = _SUFFIX.search(str(corpus.get(f"path_{side}")))
    return corpus.get(f"{side}_lang") or (suffix[1] if suffix else None)


@lru_cache(1000)
def standard_tag(tag: str) -> str:
    """Returns `en-us` for `EN_US`, and `en` for `eng` or `English`. Other tags are only lowered."""
    from iso639 import Lang, is_language

    first, dash, rest = tag.lower().replace("_", "-").partition("-")
    known = next((Lang(name) for name in (first, first.title()) if is_language(name)), None)
    return ((known and (known.pt1 or known.pt3)) or first) + dash + rest


def language_code(tag: str) -> str:
    """The standard tag without its script and region: `en` for `eng_US`."""
    return standard_tag(tag).partition("-")[0]


@cache
def identifier() -> Any:
    """langid.py (Lui and Baldwin 2012). Its `rank` gives each language's log-probability."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_pickled_model(MODEL_FILE)
