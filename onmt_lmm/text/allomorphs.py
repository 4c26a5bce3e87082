"""The shapes of one affix or one stem, which training may have taken for different ones.

Turkish -dim and -tım can end up apart where the source has no word for the past tense. Such affixes
are spelled alike, no stem takes two of them, and their stems take affixes of the same classes.
"""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cache
from itertools import chain

import numpy as np

from onmt_lmm.text.incidence import numbered, presence
from onmt_lmm.text.letters import are_kindred, is_vowel, unmarked
from onmt_lmm.text.paradigms import Paradigms, inflected

_SHARED_STEMS = 0.1  # the share of the rarer one's stems above which two classes contrast
_SAME_COMPANY = 0.4  # the least cosine between the counts of the classes that their stems take
_STRAY = 0.2  # the share of a stem's affixes that may be of other words: git, gitar
_GLIDES = "yjwй"
_SMOOTHING = 0.1


def _spelled_alike(one: str, other: str) -> bool:
    """But for their vowels, kindred consonants, and a first letter that joins one to its stem."""

    def same(a: str, b: str) -> bool:
        return a == b or (is_vowel(a) and is_vowel(b)) or are_kindred(unmarked(a), unmarked(b))

    shorter, longer = sorted((one, other), key=len)
    if len(longer) == len(shorter) + 1 and (is_vowel(longer[0]) or longer[0] in _GLIDES):
        longer = longer[1:]
    return 0 < len(shorter) == len(longer) and all(map(same, shorter, longer))


class Allomorphs:
    def __init__(self, paradigms: Paradigms) -> None:
        self._paradigms, self._numbers = paradigms, numbered(paradigms.classes)
        self._takers = presence([*paradigms.stems.values()], self._numbers).T.tocsr()
        self._classes = np.array([*paradigms.classes.values()])
        self._beside, self._shapes = cache(self._stems_beside), cache(self._shapes_of)
        self._letters = sorted({*"".join(paradigms.endings)})
        self._shapes_of_stem = cache(self._stems_by_edge)

    def _stems_beside(self, affix: str) -> np.ndarray:
        """For each affix, how many stems have both it and this one."""
        return (self._takers[self._numbers[affix]] @ self._takers.T).toarray()[0]

    def _company(self, affix: str) -> np.ndarray:
        counts = np.bincount(self._classes, self._beside(affix))
        counts[self._paradigms.classes[affix]] = 0
        return counts / max(math.sqrt(counts @ counts), 1)

    def _shapes_of(self, affix: str) -> list[str]:
        """Harmony alone keeps -lere and -ları apart, so all of a class's shapes are compared."""
        alike = defaultdict(list)
        for each in self._numbers:
            if each == affix or _spelled_alike(affix, each):
                alike[self._paradigms.classes[each]].append(each)
        shapes = alike.pop(self._paradigms.classes[affix])
        if all(is_vowel(letter) or letter in _GLIDES for letter in affix):
            return sorted(shapes, key=affix.__ne__)  # Its spelling is like too many others.
        ours, company = self._stems(shapes), self._company(affix)
        for others in alike.values():
            theirs = self._stems(others)
            if len(ours & theirs) <= _SHARED_STEMS * min(len(ours), len(theirs)):
                shapes += [each for each in others if company @ self._company(each) > _SAME_COMPANY]
        return sorted(shapes, key=affix.__ne__)

    def _stems(self, affixes: list[str]) -> set[int]:
        return {*self._takers[[self._numbers[each] for each in affixes]].indices.tolist()}

    def _stems_by_edge(self, stem: str) -> tuple[str, str]:
        """The stem before a consonant and before a vowel, which differ in kitaplar and kitabı."""

        def before_vowels(each: str) -> float:
            listed = [affix[:1] for affix in self._paradigms.listed(each)]
            return sum(map(is_vowel, listed)) / len(listed) if listed else math.nan

        kindred = (x for x in self._letters if are_kindred(unmarked(x), unmarked(stem[-1:])))
        for other in (stem[:-1] + letter for letter in kindred):
            for closed, opened in ((stem, other), (other, stem)):
                if before_vowels(closed) <= _STRAY and before_vowels(opened) >= 1 - _STRAY:
                    return closed, opened
        return stem, stem

    def inflected(self, stem: str, affix: str) -> str:
        """The affix on that shape of the stem which takes it."""
        return inflected(self._shapes_of_stem(stem)[is_vowel(affix[:1])], affix)

    def listed(self, stem: str) -> list[str]:
        """The affixes that the stem is listed with, each in the shape of the stem that takes it."""
        shapes = enumerate(self._shapes_of_stem(stem))
        own = ((n, affix) for n, each in shapes for affix in self._paradigms.listed(each))
        kept = {affix for n, affix in own if is_vowel(affix[:1]) == n}
        every = chain(*map(self._paradigms.listed, (stem, *self._shapes_of_stem(stem))))
        return [affix for affix in dict.fromkeys(every) if affix in kept]

    def fitting(self, affix: str, word: str) -> str:
        """The shape of the affix that the word's stem has, or else that stems like it have."""
        stem, own = self._paradigms.analyse(word)
        taken, shapes = {own, *self.listed(stem)}, self._shapes(affix)
        if listed := [each for each in shapes if each in taken]:
            return listed[0]
        places = [self._numbers[each] for each in shapes]
        counts = np.array([self._beside(each)[places] for each in sorted(taken)])
        return shapes[np.log(counts + _SMOOTHING).sum(0).argmax()]
