"""The tables of `-lexicon`, sorted into those of a model's source and those of its target."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain, islice
from typing import Union

from onmt_lmm.log import warn
from onmt_lmm.text.analogy import Analogy
from onmt_lmm.text.files import PathLike
from onmt_lmm.text.form_table import FormTable, read_table
from onmt_lmm.text.languages import language_code
from onmt_lmm.text.letters import folded
from onmt_lmm.text.paradigms import Paradigms
from onmt_lmm.text.tags import Tags

Tables = Union[PathLike, Sequence[PathLike]]

_SAMPLE = 5000  # forms of a table, which tell its language
_SAMPLED_LEMMAS = 200  # of a cell, which name the patterns
_SHARED_WORDS = 5  # So many words of one language may be words of the other by chance.
_NAME_SHARE = 0.2  # of a pattern's forms, from which their tags name it
_SIMPLEMMA_CODES = {"no": "nb", "bs": "hbs", "hr": "hbs", "sr": "hbs"}


class Lexicon:
    def __init__(self, tables: Tables, paradigms: Paradigms, source: Callable[[str], bool]) -> None:
        """`source` knows the model's source words. A table of neither language serves for both."""
        self._paradigms, self._sources, targets = paradigms, [], []
        paths = [tables] if isinstance(tables, (str, os.PathLike)) else tables
        for table in map(read_table, paths):
            forms = {form for form in _sample(table) if len(form) > 3}
            ours, theirs = sum(map(paradigms.lists, forms)), sum(map(source, forms))
            self._sources += [table] * (ours <= 2 * theirs + _SHARED_WORDS)
            targets += [table] * (theirs <= 2 * ours + _SHARED_WORDS)
        self.table, self.analogy = _merged(*targets)

    def source_lemmas(self, word: str, languages: Collection[str]) -> set[str]:
        """Folded. Simplemma adds its own, so most languages need no table of the source."""
        own = chain.from_iterable(table.lemmas(word) for table in self._sources)
        codes = [*filter(None, map(_simplemma_code, languages))]
        if not (codes or self._sources):
            _warn_of_no_lemmas()
        guessed = (_lemmatised(each, code) for code in codes for each in {word, word.lower()})
        return {*map(folded, chain(own, guessed))}

    @cached_property
    def _tags(self) -> dict[str, Counter[Tags]]:
        """How many of the table's forms of each affix are in each cell."""
        counts = defaultdict[str, Counter[Tags]](Counter)
        for tags, lemmas in self.table.cells.items():
            step = 1 + len(lemmas) // _SAMPLED_LEMMAS
            for form in (dict(self.table.paradigm(lemma))[tags] for lemma in lemmas[::step]):
                if " " not in form:
                    counts[self._paradigms.analyse(form).affix][tags] += step
        return counts

    @cached_property
    def names(self) -> dict[int, list[Tags]]:
        """The tags that the table's forms of each class of affixes have most often."""
        counts, names = defaultdict[int, Counter[Tags]](Counter), {}
        for affix, own in self._tags.items():
            counts[self._paradigms.classes[affix]].update(own)
        for place, own in counts.items():
            (first, _), *others = own.most_common()
            names[place] = [first, *(t for t, n in others if n >= _NAME_SHARE * sum(own.values()))]
        return names

    def tags_of(self, form: str, word: str) -> list[Tags]:
        """Those of a form of the word in the table, or else the usual ones of the form's affix."""
        own = [cell for lemma in self.table.lemmas(word) for cell in self.table.paradigm(lemma)]
        if found := [tags for tags, text in own if folded(text) == folded(form)]:
            return [*dict.fromkeys(found)]
        parts, affix = {tags[0] for tags, _ in own}, self._paradigms.analyse(form).affix
        usual = self._tags.get(affix, Counter()).most_common()
        return [tags for tags, _ in usual if tags[0] in parts or not parts][:1]


@lru_cache(8)
def _sample(table: FormTable) -> list[str]:
    size = sum(map(len, table.cells.values()))
    return [row.form for row in islice(table.rows(), 0, None, 1 + size // _SAMPLE)]


@lru_cache(8)
def _merged(*tables: FormTable) -> tuple[FormTable, Analogy]:
    table = tables[0] if len(tables) == 1 else FormTable(r for t in tables for r in t.rows())
    return table, Analogy(table)


def _lemmatised(word: str, code: str) -> str:
    from simplemma import lemmatize  # It is slow to import.

    return lemmatize(word, code)


@cache
def _simplemma_code(language: str) -> str | None:
    code = language_code(language)
    code = _SIMPLEMMA_CODES.get(code, code)
    try:
        _lemmatised("a", code)
    except ValueError:
        return None
    return code


@cache
def _warn_of_no_lemmas() -> None:
    warn("terms match by lemma only with a -lexicon of the source's language too.")
