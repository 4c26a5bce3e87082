"""`Paradigms`, for words that are spelled as symbol ids."""

from __future__ import annotations

import math
import random
from typing import NamedTuple

from onmt_lmm.text.inventory import UNKNOWN, Inventory, Spelling
from onmt_lmm.text.memo import memoised
from onmt_lmm.text.paradigms import Paradigms, inflected
from onmt_lmm.text.words import Word, with_initial_of


class _Analysed(NamedTuple):
    word: Word
    stem: str
    pattern: int
    rival: tuple[int, float] | None  # another pattern that it may have, and the log of its weight


class Inflector:
    def __init__(self, paradigms: Paradigms, inventory: Inventory) -> None:
        self._paradigms, self._inventory = paradigms, inventory
        self._analysed, self._affixes = memoised(self._analyse), memoised(paradigms.forms)

    def _analyse(self, spelling: Spelling) -> _Analysed:
        word, classes = self._inventory.word(spelling), self._paradigms.classes
        (stem, affix), rival = self._paradigms.read(word.text)
        second = rival and (classes[rival[0].affix], math.log(rival[1]))
        return _Analysed(word, stem, classes[affix], second)

    def pattern(self, spelling: Spelling) -> int:
        return self._analysed(spelling).pattern

    def rival(self, spelling: Spelling) -> tuple[int, float] | None:
        return self._analysed(spelling).rival

    def stem(self, spelling: Spelling) -> Spelling:
        return self._with_affix(spelling, "") or spelling

    def other_form(self, spelling: Spelling, chance: random.Random) -> Spelling | None:
        """The word's stem with another of the affixes it was seen with, more often a common one."""
        (_, stem, own, _), classes = self._analysed(spelling), self._paradigms.classes
        others = [affix for affix in self._affixes(stem) if classes[affix] != own]
        if not others:
            return None
        return self._with_affix(spelling, others[int(len(others) * chance.random() ** 2)])

    def _with_affix(self, spelling: Spelling, affix: str) -> Spelling | None:
        """It keeps the word's capital and joiners. What can only be copied has no other form."""
        if max(spelling) >= len(self._inventory):
            return None
        (text, *joins), stem, *_ = self._analysed(spelling)
        form = self._inventory.spell(Word(with_initial_of(text, inflected(stem, affix)), *joins))
        return form if form.count(UNKNOWN) <= spelling.count(UNKNOWN) else None
