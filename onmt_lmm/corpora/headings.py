"""What a column's heading says: a language, a role such as `source`, or neither."""

from __future__ import annotations

import re

from onmt_lmm.text.language_tags import is_tag
from onmt_lmm.text.languages import language_code
from onmt_lmm.text.words import has_letter

_ROLES = (
    {"source", "src", "original", "input"},
    {"target", "tgt", "trg", "translation", "translated", "reference", "ref", "output"},
)
_FILLERS = {"text", "sentence", "segment", "string", "content", "word", "column"}
_KNOWN = _FILLERS.union(*_ROLES, ("language", "lang", "1", "2"))
_WORD = re.compile(r"[^\W_]+")


def is_language(cell: str) -> bool:
    """`No`, `It` and `Run` are likelier to be words."""
    return not (len(cell) <= 3 and cell.istitle()) and is_tag(cell)


def names_language(heading: str) -> bool:
    """Only one with a two-letter code counts, since most of three letters are also words."""
    tag = subject(heading)
    common = is_tag(tag) and len(language_code(tag)) == 2
    return common and (len(heading) > 3 or is_language(heading))


def _words(heading: str) -> list[str]:
    """Splits `sourceText` and `Sentence1` too, and gives `sentence` for `Sentences`."""
    words = _WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", heading).lower())
    return [word[:-1] if word.endswith("s") and word[:-1] in _KNOWN else word for word in words]


def subject(heading: str) -> str:
    """Returns the language in `Source (en_US)`, nothing for `Text 1`, and `?` for other text."""
    if heading.endswith((".", "!", "?")) or not has_letter(heading):
        return "?"
    if not (rest := [word for word in _words(heading) if word not in _KNOWN]):
        return ""
    joined = re.findall("[-_]".join(rest), heading.lower())  # `en-Latn` is a tag, `En fait` not.
    names = *joined, " ".join(rest), heading.partition(" (")[0]
    return next(filter(is_tag, names), "?")


def role(heading: str) -> int | None:
    """Returns 0 for a heading such as `Source text` or `translation.src`, and 1 for a target's."""
    words = [] if subject(heading) else _words(heading)
    return next((side for side in (0, 1) if _ROLES[side].intersection(words)), None)
