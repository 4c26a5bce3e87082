"""`Paradigms`, for words that are spelled as symbol ids."""

from __future__ import annotations

import random
from functools import lru_cache

from onmt_lmm.text.inventory import Inventory, Spelling
from onmt_lmm.text.paradigms import Paradigms
from onmt_lmm.text.words import Word

_REMEMBERED = 1 << 17  # words, and stems


class Inflector:
    def __init__(self, paradigms: Paradigms, inventory: Inventory) -> None:
        self._paradigms, self._inventory = paradigms, inventory
        self._analysed = lru_cache(_REMEMBERED)(self._analyse)
        self._endings = lru_cache(_REMEMBERED)(paradigms.forms)

    def _analyse(self, spelling: Spelling) -> tuple[Word, int]:
        """The word less its ending, and its pattern."""
        word = (self._inventory.read(spelling) or [Word("")])[0]
        length, pattern = self._paradigms.analyse(word.text)
        return word._replace(text=word.text[:length]), pattern

    def pattern(self, spelling: Spelling) -> int:
        return self._analysed(spelling)[1]

    def stem(self, spelling: Spelling) -> Spelling:
        extra = max(spelling) >= len(self._inventory)
        return spelling if extra else self._inventory.spell(self._analysed(spelling)[0])

    def other_form(self, spelling: Spelling, chance: random.Random) -> Spelling | None:
        """The word's stem with another of the endings it was seen with, more often a common one."""
        stem, pattern = self._analysed(spelling)
        endings = [ending for ending, other in self._endings(stem.text) if other != pattern]
        if not endings or max(spelling) >= len(self._inventory):
            return None
        ending = endings[int(len(endings) * chance.random() ** 2)]
        return self._inventory.spell(stem._replace(text=stem.text + ending))
