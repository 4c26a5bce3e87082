"""How morphs are written: `+` before all but a word's first, and joiners on punctuation.

A plus sign of the text is always a word by itself, and so cannot be taken for the marker.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from onmt_lmm.text.words import Word

MARKER, _JOINER = "+", "￭"
# The joiner and OpenNMT-py's feature separator, as words. No word of the text looks like their
# escapes, since a `％` stands alone too.
_ESCAPED = {"￭": "％FFED", "￨": "％FFE8"}
_UNESCAPED = {escape: text for text, escape in _ESCAPED.items()}


def continues_word(token: str) -> bool:
    """Whether this is a further morph of the previous token's word. Punctuation never is."""
    return token.startswith(MARKER) and token not in (MARKER, MARKER + _JOINER)


def write(word: Word, morphs: Sequence[str]) -> list[str]:
    tokens = [_ESCAPED.get(morphs[0], morphs[0]), *(MARKER + morph for morph in morphs[1:])]
    tokens[0] = _JOINER * word.joins_left + tokens[0]
    tokens[-1] += _JOINER * word.joins_right
    return tokens


def unit(token: str) -> str:
    """A token without its joiners."""
    return token.strip(_JOINER)


def join(tokens: Iterable[str]) -> str:
    """The text that the tokens stand for. A decoder may give them in any order."""
    parts, joined = [], True
    for token in filter(None, tokens):
        morph = continues_word(token)
        text = unit(token)[morph:]
        joined = joined or morph or token.startswith(_JOINER)
        parts.append(" " * (not joined) + _UNESCAPED.get(text, text))
        joined = token.endswith(_JOINER)
    return "".join(parts)
