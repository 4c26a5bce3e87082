"""Remembering what was worked out for a word, since most of a text is words that came before."""

from __future__ import annotations

from collections.abc import Sized
from typing import Callable, TypeVar

_MOST_WORDS = 1 << 18
_LONGEST = 64  # A longer word seldom comes again, and its result may be large.

_Word = TypeVar("_Word", bound=Sized)
_Result = TypeVar("_Result")


class _Memo(dict[_Word, _Result]):
    def __init__(self, function: Callable[[_Word], _Result]) -> None:
        self._function = function

    def __missing__(self, word: _Word) -> _Result:
        result = self._function(word)
        if len(word) <= _LONGEST:
            if len(self) >= _MOST_WORDS:
                self.clear()
            self[word] = result
        return result


def memoised(function: Callable[[_Word], _Result]) -> Callable[[_Word], _Result]:
    """A function of a word's text or spelling, with a cache that is bounded in bytes too."""
    return _Memo(function).__getitem__
