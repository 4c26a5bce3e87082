"""Translating capitals and title case as ordinary text, and giving the translation that case."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Callable, Literal

import regex

from onmt_lmm.inference.source_words import UNKNOWN_COST, cost_of
from onmt_lmm.text.capitals import Capitals, lower_forms, with_lower_initial
from onmt_lmm.text.letters import folded
from onmt_lmm.text.memo import memoised

Case = Literal["ordinary", "capitals", "title", "every word"]

# A placeholder, a format, a tag, an address or a path, whose case has a meaning.
_CODE = regex.compile(r"[｟｠{}<>@#\\_=]|%[\d.$(]*[a-z]|://|\w\w\.\p{Ll}\w|&[a-z]{2,8};")
_FIRST_LETTER = regex.compile(r"\P{Alnum}*(\p{L})")
_CORE = regex.compile(r"\w(?:.*\w)?")  # a word less the punctuation around it
_MINOR = 4  # A title may leave a word of up to this many letters in lower case.
_CLEARLY = 2.0  # nats
_EVERYDAY = cost_of(1000)  # In capitals, so common a word as "us" is not taken for a glossary's US.
_WRITERS = Capitals(), Capitals(dotted_i=True), Capitals(capital_ij=True)


@memoised
def _is_text(word: str) -> bool:
    return word.lower() != word.upper() and not _CODE.search(word)


@memoised
def _is_capitalised(word: str) -> bool:
    return (found := _FIRST_LETTER.match(word)) is not None and found[1].istitle()


def _is_plainly_ordinary(words: Sequence[str]) -> bool:
    """A quick test, which nearly all sentences pass."""
    minor = [word for word in words[1:] if word.islower() and word.isalpha()]
    return 2 * len(minor) >= len(words) or any(len(word) > _MINOR for word in minor)


class Truecaser:
    """Gives each word the case in which the model's source vocabulary knows it best."""

    def __init__(
        self,
        costs: Callable[[Sequence[str]], list[float]],
        target: Capitals,
        names: Mapping[str, str] | None = None,
    ) -> None:
        """`names` are a glossary's words whose case matters, by their folded form."""
        self._costs, self._target, self._names = costs, target, names or {}
        self._usual = lru_cache(1 << 16)(self._usual_form)

    def _usual_form(self, word: str, first: bool, capitals: bool) -> str:
        # The source's language is not known, so the vocabulary chooses among those of several.
        if capitals:
            lower = lower_forms(word)
            forms = [f for low in lower for f in (low, *(w.capitalised(low) for w in _WRITERS))]
        else:
            forms = with_lower_initial(word)
        forms = [*dict.fromkeys([*forms, word])]
        costs = dict(zip(forms, self._costs(forms)))
        best = min(forms, key=costs.__getitem__)
        if (core := _CORE.search(word)) and (name := self._names.get(folded(core[0]))):
            bare = _CORE.search(best)[0]
            if bare == name or self._costs([bare])[0] > _EVERYDAY:
                return word.replace(core[0], name)
        if first and not _is_capitalised(best):
            rest = best[found.end() :] if (found := _FIRST_LETTER.match(best)) else best
            same = (f for f in forms if _is_capitalised(f) and f.endswith(rest))
            known = (f for f in same if costs[f] // UNKNOWN_COST <= costs[best] // UNKNOWN_COST)
            return next(known, best)
        # In a title, a word that is about as well known with its capital is taken for a name.
        return best if capitals or costs[best] < min(costs[word] - _CLEARLY, UNKNOWN_COST) else word

    def __call__(self, sentence: str) -> tuple[str, Case]:
        """The sentence as ordinary text, and the case that it had."""
        if sentence[1:].islower() or _is_plainly_ordinary(words := sentence.split(" ")):
            return sentence, "ordinary"
        places = [place for place, word in enumerate(words) if _is_text(word)]
        if len(places) == 1 and _CORE.search(words[places[0]])[0] in self._names.values():
            return sentence, "ordinary"
        later = [words[place] for place in places[1:]]
        capitals = bool(places) and all(words[p].replace("ß", "").isupper() for p in places)
        minor = [word for word in later if not _is_capitalised(word)]
        letters = (sum(map(str.isalpha, word)) for word in minor)
        if not (capitals or (len(later) >= 2 * len(minor) and max(letters, default=0) <= _MINOR)):
            return sentence, "ordinary"
        usual = [*words]
        for place in places:
            if capitals or _is_capitalised(words[place]):
                usual[place] = self._usual(words[place], place == places[0], capitals)
        changed = sum(old != new for old, new in zip(words, usual))
        if capitals and changed:
            return " ".join(usual), "capitals"
        # Names have capitals too. So a title needs several words that are usually without.
        if changed >= 2 and (changed > len(minor) or changed >= 3):
            return " ".join(usual), "title" if minor else "every word"
        return sentence, "ordinary"

    def restore(self, translation: str, case: Case) -> str:
        if case == "ordinary":
            return translation
        change = self._target.upper if case == "capitals" else self._target.capitalised
        words = translation.split(" ")
        for place, word in enumerate(words):
            minor = case == "title" and place > 0 and sum(map(str.isalpha, word)) < _MINOR
            if _is_text(word) and not minor:
                words[place] = change(word)
        return " ".join(words)
