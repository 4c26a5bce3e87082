"""Translating capitals and title case as ordinary text, and giving the translation that case."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Callable, Literal

import regex

Case = Literal["ordinary", "capitals", "title", "every word"]

# A placeholder, a format, a tag, an address or a path, whose case has a meaning.
_CODE = regex.compile(r"[｟｠{}<>@#\\_=]|%[\d.$(]*[a-z]|://|\w\w\.\p{Ll}\w")
_INITIAL = regex.compile(r"^\P{Alnum}*\K\p{L}")
_MINOR = 4  # A title may leave a word of up to this many letters in lower case.
_CLEARLY = 2.0  # nats
UNKNOWN_COST = 1000.0  # of a unit that the model does not know


def _upper(text: str, dotted_i: bool) -> str:
    return (text.replace("i", "İ") if dotted_i else text).upper()


def _capitalised(word: str, dotted_i: bool) -> str:
    return _INITIAL.sub(lambda found: _upper(found[0], dotted_i), word)


def _is_text(word: str) -> bool:
    return word.lower() != word.upper() and not _CODE.search(word)


def _is_capitalised(word: str) -> bool:
    return (found := _INITIAL.search(word)) is not None and found[0].isupper()


class Truecaser:
    """Gives each word the case in which the model's source vocabulary knows it best."""

    def __init__(self, costs: Callable[[Sequence[str]], list[float]], dotted_i: bool) -> None:
        self._costs, self._dotted_i = costs, dotted_i
        self._usual = lru_cache(1 << 16)(self._usual_form)

    def _usual_form(self, word: str, first: bool, capitals: bool) -> str:
        forms = []
        for dotted in (False, True):  # The source's language is not known.
            if capitals:
                lower = (word.replace("I", "ı") if dotted else word).replace("İ", "i").lower()
                forms += [lower, _capitalised(lower, dotted)]
            else:
                small = {"İ": "i", "I": "ı" if dotted else "i"}
                forms.append(_INITIAL.sub(lambda m, s=small: s.get(m[0], m[0].lower()), word))
        forms = [*dict.fromkeys([*forms, word])]
        costs = dict(zip(forms, self._costs(forms)))
        best = min(forms, key=costs.__getitem__)
        if first and not _is_capitalised(best):
            same = (
                f for f in forms if _is_capitalised(f) and f.endswith(best.lstrip("\"'“„«(¿¡")[1:])
            )
            known = (f for f in same if costs[f] // UNKNOWN_COST <= costs[best] // UNKNOWN_COST)
            return next(known, best)
        # In a title, a word that is about as well known with its capital is taken for a name.
        return best if capitals or costs[best] < min(costs[word] - _CLEARLY, UNKNOWN_COST) else word

    def __call__(self, sentence: str) -> tuple[str, Case]:
        """The sentence as ordinary text, and the case that it had."""
        words = sentence.split(" ")
        places = [place for place, word in enumerate(words) if _is_text(word)]
        later = [words[place] for place in places[1:]]
        capitals = bool(places) and all(words[place].isupper() for place in places)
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
        change, words = _upper if case == "capitals" else _capitalised, translation.split(" ")
        for place, word in enumerate(words):
            minor = case == "title" and place > 0 and sum(map(str.isalpha, word)) < _MINOR
            if _is_text(word) and not minor:
                words[place] = change(word, self._dotted_i)
        return " ".join(words)
