"""The common beginnings of a language's words, which the output layer has rows for."""

from __future__ import annotations

from collections import Counter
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
    for length in range(1, _LONGEST + 1):
        counts, followers = Counter[str](), Counter[str]()
        for word, count in words.items():
            if len(word) + 1 >= length and word[: length - 1] in found:
                counts[(word + WORD_END)[:length]] += count
        for beginning, count in counts.most_common():
            followers[beginning[:-1]] += 1
            if count >= COMMON and (length == 1 or followers[beginning[:-1]] <= MOST_FOLLOWERS):
                found[beginning] = count
    # No beginning is commoner than a shorter one of its own, so those that are kept form a trie.
    return dict(Counter(found).most_common(_MOST_BEGINNINGS))
