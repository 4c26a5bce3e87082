"""Tells which of a corpus's two languages a sentence is written in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from copy import copy

from onmt_lmm.corpora.bitext import Row
from onmt_lmm.text.language_tags import macrolanguage
from onmt_lmm.text.languages import identifier, language_code

_MARGIN = 30  # nats by which langid must prefer the other language, since names mislead it
_AGREEMENT, _FEWEST, _MOST = 0.75, 5, 300  # the share and numbers of pairs that decide a corpus


def _langid_code(tag: str) -> str | None:
    """langid knows Swahili as `sw` and not `swh`, so a language may stand for its macrolanguage."""
    code = language_code(tag)
    codes = code, macrolanguage(code)
    return next((each for each in codes if each in identifier().nb_classes), None)


class LanguageCheck:
    """Finds text that is on the wrong side of a corpus, by langid.py (Lui and Baldwin 2012).

    It is `reliable` only if langid knows both languages and tells them apart in the sample.
    """

    def __init__(self, sample: Sequence[Row], languages: Sequence[str]) -> None:
        self._codes = [_langid_code(language) for language in languages]
        self.swapped = self.reliable = False  # Swapped means that the target comes first.
        pairs = [
            (r.source, r.target) for r in sample if r.source and r.target not in ("", r.source)
        ]
        if None in self._codes or len(set(self._codes)) < 2 or len(pairs) < _FEWEST:
            return
        self._model = copy(identifier())
        self._model.set_languages(self._codes)
        tried = pairs[:: -(-len(pairs) // _MOST)]
        verdicts = Counter(
            (self._lean(first) > 0, self._lean(second) > 0) for first, second in tried
        )
        self.swapped = verdicts[False, True] >= _AGREEMENT * len(tried)
        self.reliable = self.swapped or verdicts[True, False] >= _AGREEMENT * len(tried)
        sides = [*zip(*pairs)][:: -1 if self.swapped else 1]
        sources, targets = (Counter(" ".join(side).split()) for side in sides)
        self._words = set(sources - targets), set(targets - sources)

    def _lean(self, sentence: str) -> float:
        """Returns how many nats likelier the sentence is in the source language."""
        scores = dict(self._model.rank(sentence))
        return scores[self._codes[0]] - scores[self._codes[1]]

    def misplaced(self, source: str, target: str) -> bool:
        """Whether a side is in the other's language. The sample's words spare langid most pairs."""
        for sentence, sign in ((source, 1), (target, -1)) if self.reliable else ():
            own, other = self._words[::sign]
            words = sentence.split()
            doubtful = len(other.intersection(words)) >= len(own.intersection(words))
            if doubtful and sign * self._lean(sentence) < -_MARGIN:
                return True
        return False
