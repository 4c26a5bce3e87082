"""Source terms with their target lemmas, and where they stand in a sentence."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, Union

import regex

from onmt_lmm.errors import InputError
from onmt_lmm.inference.sentences import masked
from onmt_lmm.inference.term_files import Entry, Languages, read_terms
from onmt_lmm.text.files import PathLike, clean
from onmt_lmm.text.letters import folded
from onmt_lmm.text.words import Word, split_words

Terms = Union[PathLike, Mapping[str, str]]

_ANY_ENDING = "*"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_RUN = rf"[\w\u00ad--{_UNSPACED}]+"
# What a term is matched by: a word, a mark, or a letter of a script that is written without spaces.
# A Thai or Lao vowel that is written before its consonant goes with it. An apostrophe parts words
# (Ann's, l'eau), but for that of can't.
_UNIT = regex.compile(
    rf"\p{{Logical_Order_Exception}}?{_UNSPACED}\p{{M}}*"
    rf"|{_RUN}(?:(?:[-.]|(?<=\d),(?=\d)|(?<=n)['’](?=t\b)){_RUN})*|\S",
    regex.VERSION1,
)

# A term's units, folded. If any ending may follow, the last ends in a space.
_Key = tuple[str, ...]
_Lemmatiser = Callable[[str], Collection[str]]  # gives a source word's lemmas, folded


class Match(NamedTuple):
    start: int  # among the source's characters
    end: int
    lemma: Sequence[Word]


class _Casing(NamedTuple):
    """What a term asks of the case of the source's units."""

    acronyms: tuple[tuple[int, str], ...]  # each with its place. It must stand in capitals.
    name: str  # the term, if it is one word that must have a capital

    def allows(self, units: Sequence[str]) -> bool:
        capitals = all(units[place].startswith(acronym) for place, acronym in self.acronyms)
        return capitals and not (self.name and units[0].islower())


def _no_lemmas(word: str) -> Collection[str]:
    return ()


class Glossary:
    def __init__(self, layers: Iterable[Iterable[Entry]], lemmatise: _Lemmatiser) -> None:
        """A later layer's lemma replaces an earlier one's."""
        self._lemmatise = lru_cache(1 << 16)(lemmatise)
        self._lemmas: dict[_Key, dict[_Casing, list[Word]]] = defaultdict(dict)
        for layer in layers:
            for (key, casing), lemma in _indexed([*layer]).items():
                self._lemmas[key][casing] = lemma
        self._beginnings = {key[:size] for key in self._lemmas for size in range(1, len(key))}
        self._open_sizes = sorted({len(key[-1]) - 1 for key in self._lemmas if key[-1][-1] == " "})
        self.found = 0  # matches so far

    @classmethod
    def of(
        cls,
        terms: Terms | Sequence[Terms],
        languages: Callable[[], Languages] = Languages,
        lemmatise: _Lemmatiser = _no_lemmas,
    ) -> Glossary:
        layers = [terms] if isinstance(terms, (str, os.PathLike, Mapping)) else terms
        return cls((_entries(layer, languages) for layer in layers), lemmatise)

    @property
    def names(self) -> dict[str, str]:
        """The words whose case matters, by their folded form."""
        casings = (casing for each in self._lemmas.values() for casing in each)
        words = (word for each in casings for word in (each.name, *dict(each.acronyms).values()))
        return {folded(word): word for word in words if word}

    def matches(self, source: str) -> Iterator[Match]:
        """From left to right, each the longest that starts there. None is in a tag or address."""
        spans, start = [*_UNIT.finditer(masked(source))], 0
        units = [span[0] for span in spans]
        # A word as it stands comes before its lemmas.
        readings = [
            [key, *sorted({*self._lemmatise(unit)} - {key})]
            for key, unit in zip(_key(units), units)
        ]
        while start < len(units):
            for key in self._keys(readings, start):
                end = start + len(key)
                if lemma := self._lemma(key, units[start:end]):
                    self.found += 1
                    yield Match(spans[start].start(), spans[end - 1].end(), lemma)
                    break
            start = end

    def _keys(self, readings: Sequence[Sequence[str]], start: int) -> list[_Key]:
        """Those that may be of a term that starts there, longest first."""
        found: list[_Key] = []
        begun: list[_Key] = [()]
        while begun and start < len(readings):
            longer = [(*key, unit) for key in begun for unit in readings[start]]
            found, start = longer + found, start + 1
            begun = [key for key in longer if key in self._beginnings]
        return found

    def _lemma(self, key: Sequence[str], units: Sequence[str]) -> list[Word] | None:
        """A whole word wins over a beginning, and a term that asks for capitals over others."""
        *before, last = key
        beginnings = (last[:size] + " " for size in reversed(self._open_sizes) if size <= len(last))
        for each in (last, *beginnings):
            lemmas = self._lemmas.get((*before, each), {})
            if fitting := [casing for casing in lemmas if casing.allows(units)]:
                return lemmas[max(fitting)]
        return None


def _key(units: Sequence[str]) -> list[str]:
    return [folded(unit).replace("’", "'") for unit in units]


def _entries(terms: Terms, languages: Callable[[], Languages]) -> Iterable[Entry]:
    if isinstance(terms, Mapping):
        return (Entry(f"the term {t!r}", clean(t), clean(lemma)) for t, lemma in terms.items())
    return read_terms(terms, languages)


def _indexed(entries: Sequence[Entry]) -> dict[tuple[_Key, _Casing], list[Word]]:
    # Some glossaries start every entry with a capital, which then means nothing.
    has_lower_case = any(entry.term[:1].islower() for entry in entries)
    lemmas: dict[tuple[_Key, _Casing], list[Word]] = {}
    for place, term, lemma in entries:
        units, words = _UNIT.findall(term.removesuffix(_ANY_ENDING)), split_words(lemma)
        if not (units and words):
            raise InputError(f"{place}: it needs a term and a lemma.")
        key = _key(units)
        key[-1] += " " * term.endswith(_ANY_ENDING)
        acronyms = (*((n, unit) for n, unit in enumerate(units) if _is_acronym(unit)),)
        capitalised = has_lower_case and term[0].isupper() and lemma[0].isupper()
        name = len(units) == 1 and not acronyms and (capitalised or _is_camel_case(term))
        casing = _Casing(acronyms, units[0] if name else "")
        if lemmas.setdefault(((*key,), casing), words) != words:
            raise InputError(f"{place}: {term} has another lemma already.")
    return lemmas


def _is_acronym(word: str) -> bool:
    return word.isupper() and sum(map(str.isupper, word)) > 1


def _is_camel_case(word: str) -> bool:
    return any(lower.islower() and upper.isupper() for lower, upper in zip(word, word[1:]))
