"""What a model's source vocabulary tells of its language. Every checkpoint has one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Callable

from onmt_lmm.text.inventory import SPECIALS, written
from onmt_lmm.text.rare import is_digest

UNKNOWN_COST = 1000.0  # of a unit that the model does not know
_SAMPLE = 500  # tokens
_FEWEST_WORDS = 0.1  # the share of the commonest tokens that have letters in any language
_OPENING_RANKS = 5  # times the rank of a common word, which the rarer of its cases may have


def cost_of(rank: float) -> float:
    """How rare a token is in nats, by Zipf's law: a vocabulary lists the commonest first."""
    return math.log(rank + 1) + 2


class SourceWords:
    def __init__(
        self, tokens: Sequence[str], costs: Callable[[Sequence[str]], list[float]]
    ) -> None:
        """`costs` gives each word the sum of `cost_of` its tokens."""
        self.costs, self._common = costs, math.sqrt(len(tokens))
        own = (token for token in tokens[:_SAMPLE] if token not in SPECIALS)
        self._commonest = [written(token) for token in own if not is_digest(token)]
        self._tokens = tokens
        self.opens_sentences = lru_cache(1 << 14)(self._opens_sentences)

    @property
    def sample(self) -> str:
        """Text to tell the language by. Single letters would mislead."""
        return " ".join(token for token in self._commonest if token.isalpha() and len(token) > 1)

    @cached_property
    def _vocabulary(self) -> set[str]:
        return {*map(written, self._tokens)}

    def known(self, word: str) -> bool:
        """Whether the word is one token."""
        return word in self._vocabulary

    @property
    def is_language(self) -> bool:
        """False for a model that was trained to translate digits or other signs."""
        lettered = sum(any(map(str.isalpha, token)) for token in self._commonest)
        return lettered >= _FEWEST_WORDS * len(self._commonest)

    def _opens_sentences(self, word: str) -> bool:
        """Whether it is one of the commonest words, and often has a capital: The, Bu, Aber."""
        lower, capitalised = self.costs([word.replace("İ", "i").lower(), word.capitalize()])
        common, fairly = cost_of(self._common), cost_of(_OPENING_RANKS * self._common)
        return min(lower, capitalised) <= common and max(lower, capitalised) <= fairly
