"""`Paradigms`, for words that are spelled as symbol ids."""

from __future__ import annotations

import math
import random
from functools import lru_cache

from onmt_lmm.text.inventory import UNKNOWN, Inventory, Spelling
from onmt_lmm.text.paradigms import Analysis, Paradigms, inflected
from onmt_lmm.text.words import Word, with_initial_of

_REMEMBERED = 1 << 17  # words, and stems


class Inflector:
    def __init__(self, paradigms: Paradigms, inventory: Inventory) -> None:
        self._paradigms, self._inventory = paradigms, inventory
        self._analysed = lru_cache(_REMEMBERED)(self._analyse)
        self._affixes = lru_cache(_REMEMBERED)(paradigms.forms)
        self.rival = lru_cache(_REMEMBERED)(self._rival)

    def _analyse(self, spelling: Spelling) -> tuple[Word, Analysis]:
        word = (self._inventory.read(spelling) or [Word("")])[0]
        return word, self._paradigms.analyse(word.text)

    def pattern(self, spelling: Spelling) -> int:
        return self._paradigms.classes[self._analysed(spelling)[1].affix]

    def _rival(self, spelling: Spelling) -> tuple[int, float] | None:
        """Another pattern that the word may have, and the log of its weight."""
        found = self._paradigms.rival(self._analysed(spelling)[0].text)
        return found and (self._paradigms.classes[found[0].affix], math.log(found[1]))

    def stem(self, spelling: Spelling) -> Spelling:
        return self._with_affix(spelling, "") or spelling

    def other_form(self, spelling: Spelling, chance: random.Random) -> Spelling | None:
        """The word's stem with another of the affixes it was seen with, more often a common one."""
        own, classes = self.pattern(spelling), self._paradigms.classes
        others = [a for a in self._affixes(self._analysed(spelling)[1].stem) if classes[a] != own]
        if not others:
            return None
        return self._with_affix(spelling, others[int(len(others) * chance.random() ** 2)])

    def _with_affix(self, spelling: Spelling, affix: str) -> Spelling | None:
        """It keeps the word's capital and joiners. What can only be copied has no other form."""
        if max(spelling) >= len(self._inventory):
            return None
        word, (stem, _) = self._analysed(spelling)
        text = with_initial_of(word.text, inflected(stem, affix))
        form = self._inventory.spell(word._replace(text=text))
        return form if form.count(UNKNOWN) <= spelling.count(UNKNOWN) else None
