"""Compares translations with their reference by whole words, so Arabic letters stay joined."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from onmt_lmm.text.words import Word, split_words


class MarkedWord(NamedTuple):
    space: str  # before the word
    text: str
    error: str  # "wrong", "near", "missed" or none


def mark_errors(reference: str, translations: Sequence[str]) -> list[list[MarkedWord]]:
    """Returns the reference's words, and then each translation's."""
    expected, *outputs = map(split_words, [reference, *translations])
    produced = {word.text for output in outputs for word in output}
    missed = ["" if word.text in produced else "missed" for word in expected]
    marked = [_spaced(output, list(_errors(output, expected))) for output in outputs]
    return [_spaced(expected, missed), *marked]


def text_direction(sentences: Sequence[str]) -> str:
    """Decides for a whole column, since `dir=auto` errs where a Latin name comes first."""
    kinds = Counter(map(unicodedata.bidirectional, "".join(sentences)))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"


def _errors(output: Sequence[Word], reference: Sequence[Word]) -> Iterator[str]:
    """A word is right as often as the reference has it, and near if it resembles a missing one."""
    unmatched = Counter(word.text for word in reference)
    missing = list(unmatched - Counter(word.text for word in output))
    for word in output:
        unmatched[word.text] -= 1
        if unmatched[word.text] >= 0:
            yield ""
        else:
            yield "near" if get_close_matches(word.text, missing, cutoff=0.7) else "wrong"


def _spaced(words: Sequence[Word], errors: Sequence[str]) -> list[MarkedWord]:
    joined = [True, *(word.joins_right for word in words)]
    return [
        MarkedWord("" if after_joiner or word.joins_left else " ", word.text, error)
        for word, error, after_joiner in zip(words, errors, joined)
    ]
