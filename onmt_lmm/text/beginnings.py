"""The common beginnings of a language's words, which the output layer has rows for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from onmt_lmm.text.rare import COMMON

WORD_END = " "
MOST_FOLLOWERS = 48  # the letters that are kept after any one beginning
_MOST_BEGINNINGS, _LONGEST = 100_000, 24


def common_beginnings(words: Mapping[str, int]) -> dict[str, int]:
    """How often each common beginning occurs, given how often each word does.

    A whole word is followed by `WORD_END`, and the empty beginning counts all words.
    """
    found = {"": sum(words.values())}
    going_on = [(word + WORD_END, count) for word, count in words.items()]
    for length in range(1, _LONGEST + 1):
        counts, followers = defaultdict[str, int](int), Counter[str]()
        going_on = [e for e in going_on if len(e[0]) >= length and e[0][: length - 1] in found]
        for word, count in going_on:
            counts[word[:length]] += count
        for beginning, count in Counter(
            {b: n for b, n in counts.items() if n >= COMMON}
        ).most_common():
            followers[beginning[:-1]] += 1
            if length == 1 or followers[beginning[:-1]] <= MOST_FOLLOWERS:
                found[beginning] = count
    # No beginning is commoner than a shorter one of its own, so those that are kept form a trie.
    return dict(Counter(found).most_common(_MOST_BEGINNINGS))
