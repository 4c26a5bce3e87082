"""`Paradigms`, for words that are spelled as symbol ids."""

from __future__ import annotations

import math
import random
from typing import Optional

from onmt_lmm.text.inventory import UNKNOWN, Inventory, Spelling
from onmt_lmm.text.memo import memoised
from onmt_lmm.text.paradigms import Paradigms, inflected
from onmt_lmm.text.words import Word, with_initial_of

# A word's pattern; another that it may have, with the log of its weight; its stem; and the word.
# The cycle collector stops walking a plain tuple, but never a named one.
_Analysed = tuple[int, Optional[tuple[int, float]], str, tuple[str, bool, bool]]


class Inflector:
    def __init__(self, paradigms: Paradigms, inventory: Inventory) -> None:
        self._paradigms, self._inventory = paradigms, inventory
        self._analysed, self._affixes = memoised(self._analyse), memoised(self._affixes_of)

    def _analyse(self, spelling: Spelling) -> _Analysed:
        word, classes = self._inventory.word(spelling), self._paradigms.classes
        (stem, affix), rival = self._paradigms.read(word.text)
        second = rival and (classes[rival[0].affix], math.log(rival[1]))
        return classes[affix], second, stem, (*word,)

    def _affixes_of(self, stem: str) -> tuple[tuple[str, ...], tuple[int, ...]]:
        """Its affixes, one of each pattern, and those patterns."""
        affixes = self._paradigms.forms(stem)
        return (*affixes,), (*map(self._paradigms.classes.__getitem__, affixes),)

    def pattern(self, spelling: Spelling) -> int:
        return self._analysed(spelling)[0]

    def rival(self, spelling: Spelling) -> tuple[int, float] | None:
        return self._analysed(spelling)[1]

    def stem(self, spelling: Spelling) -> Spelling:
        return self._with_affix(spelling, "") or spelling

    def other_form(self, spelling: Spelling, chance: random.Random) -> Spelling | None:
        """The word's stem with another of the affixes it was seen with, more often a common one."""
        own, _, stem, _ = self._analysed(spelling)
        others, patterns = self._affixes(stem)
        if own in patterns:
            place = patterns.index(own)
            others = others[:place] + others[place + 1 :]
        if not others:
            return None
        return self._with_affix(spelling, others[int(len(others) * chance.random() ** 2)])

    def _with_affix(self, spelling: Spelling, affix: str) -> Spelling | None:
        """It keeps the word's capital and joiners. What can only be copied has no other form."""
        if max(spelling) >= len(self._inventory):
            return None
        _, _, stem, (text, left, right) = self._analysed(spelling)
        text = with_initial_of(text, inflected(stem, affix))
        form = self._inventory.spell(Word(text, left, right))
        return form if form.count(UNKNOWN) <= spelling.count(UNKNOWN) else None
