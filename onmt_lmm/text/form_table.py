"""The user's tables of word forms, as UniMorph or CoNLL-U."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

from onmt_lmm.errors import InputError
from onmt_lmm.text.collector import long_lived
from onmt_lmm.text.conllu import ID, syntactic_words
from onmt_lmm.text.files import PathLike, clean, raw_lines
from onmt_lmm.text.letters import folded
from onmt_lmm.text.tags import Tags, from_universal, parse_tags, written
from onmt_lmm.text.words import LONGEST_SPELLING, has_letter, lower_initial

_NO_FORMS = {"Typo=Yes", "Abbr=Yes", "Foreign=Yes"}
_TABLES_KEPT = 8
_INHERENT = (
    0.9  # A tag is inherent if the lemmas that have it have it in this share of their cells.
)


class Row(NamedTuple):
    lemma: str
    form: str
    tags: Tags


class FormTable:
    """Each lemma's forms. A *cell* is one set of tags, such as N;LOC;SG."""

    def __init__(self, rows: Iterable[Row]) -> None:
        cell = cache(self._first_order)
        self._orders: dict[Tags, Tags] = {}
        self._paradigms: dict[str, list[tuple[Tags, str]]] = defaultdict(list)
        for (lemma, form, tags), _ in Counter(rows).most_common():
            self._paradigms[lemma].append((cell(tags), form))

    def _first_order(self, tags: Tags) -> Tags:
        return self._orders.setdefault((*sorted(tags),), tags)

    def rows(self) -> Iterator[Row]:
        return (Row(k, form, tags) for k, own in self._paradigms.items() for tags, form in own)

    def paradigm(self, lemma: str) -> Sequence[tuple[Tags, str]]:
        """Its cells and forms, with the commonest first where the table repeats its rows."""
        return self._paradigms.get(lemma, ())

    def lemmas(self, word: str) -> Sequence[str]:
        """Those that the word is a form of, or is itself, in any case."""
        return self._lemmas.get(folded(word), ())

    def entries(self, word: str) -> Sequence[str]:
        """The lemma that the word is, or else those that it is a form of."""
        if word in self._paradigms:
            return [word]
        lemmas = self.lemmas(word)
        return [each for each in lemmas if folded(each) == folded(word)] or lemmas

    @cached_property
    @long_lived()
    def _lemmas(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for lemma, own in self._paradigms.items():
            for word in {folded(lemma), *(folded(form) for _, form in own)}:
                found[word].append(lemma)
        return found

    @cached_property
    def cells(self) -> dict[Tags, list[str]]:
        """The lemmas of each cell, and first the cell that has most."""
        found = defaultdict(list)
        for lemma, own in self._paradigms.items():
            for tags in dict(own):
                found[tags].append(lemma)
        return dict(sorted(found.items(), key=lambda each: -len(each[1])))

    @cached_property
    def _inherent(self) -> set[tuple[str, str]]:
        """Each part of speech with the tags that belong to its lemmas, as gender does to a noun."""
        having, possible = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        for own in self._paradigms.values():
            parts = Counter(tags[0] for tags in dict(own))
            for key, n in Counter((t[0], tag) for t in dict(own) for tag in {*t}).items():
                having[key] += n - 1
                possible[key] += parts[key[0]] - 1
        return {key for key, n in having.items() if n and n >= _INHERENT * possible[key]}

    def inherent(self, tags: Tags) -> frozenset[str]:
        return frozenset(tag for tag in tags if tag == tags[0] or (tags[0], tag) in self._inherent)

    def cells_for(self, asked: Collection[str]) -> list[Tags]:
        """Those with these tags and the fewest others, not counting inherent ones."""
        wanted = {*asked}
        having = [tags for tags in self.cells if wanted.issubset(tags)]
        if not (having and wanted):
            raise InputError(self._lacking(asked))
        if exact := [tags for tags in having if len(tags) == len(asked)]:
            return exact
        others = [len({*tags} - wanted - self.inherent(tags)) for tags in having]
        fewest = min(others)
        return [tags for tags, n in zip(having, others) if n == fewest]

    def _lacking(self, asked: Collection[str]) -> str:
        nearest = sorted(self.cells, key=lambda tags: -len({*tags} & {*asked}))[:5]
        return (
            f"no form of the lexicon has the tags {written((*asked,))}. "
            f"Its nearest are {', '.join(map(written, nearest))}."
        )


def read_table(path: PathLike) -> FormTable:
    """A file is read once while it stays the same, since a server needs it for each glossary."""
    status = os.stat(path) if os.path.isfile(path) else None
    return _read(os.fspath(path), status and (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(_TABLES_KEPT)
@long_lived()
def _read(path: str, version: object) -> FormTable:
    lines, opening = raw_lines(path), []
    for line in lines:
        opening.append(line)
        if clean(line)[:1] not in ("", "#"):
            break
    numbered = opening and ID.fullmatch(clean(opening[-1].partition("\t")[0]))
    reader = _conllu if numbered and opening[-1].strip().count("\t") > 3 else _unimorph
    every = reader(chain(opening, lines), path)
    rows = [row for row in every if max(map(len, row[:2])) < LONGEST_SPELLING]  # such as a URL
    if not rows:
        raise InputError(f"{path} has no form with a lemma and tags.")
    if len({row.lemma for row in rows}) > 2 * len({row.form for row in rows}):
        raise InputError(f"{path} seems to have the form first. Put the lemma before it.")
    return FormTable(rows)


def _unimorph(lines: Iterable[str], path: PathLike) -> Iterator[Row]:
    parsed = cache(parse_tags)
    for number, line in enumerate(lines, 1):
        # A spreadsheet may put a cell in quotation marks.
        lemma, form, tags, *_ = (clean(cell).strip('"') for cell in f"{line}\t\t".split("\t"))
        if lemma.startswith("#") or not (lemma or form or tags):
            continue
        if not (lemma and parsed(tags)) or _has_tags(lemma) or _has_tags(form):
            raise InputError(
                f"{path}, line {number}: not a lemma, a form and its tags, with tabs between them."
            )
        heading = lemma.lower() == "lemma" and "form" in form.lower()
        if has_letter(form) and not heading:  # A form that does not exist is empty or a dash.
            yield Row(lemma, _cased(form, lemma), parsed(tags))


def _has_tags(cell: str) -> bool:
    return ";" in cell and cell.replace(";", "").isalnum()


def _conllu(lines: Iterable[str], path: PathLike) -> Iterator[Row]:
    converted = cache(from_universal)
    for _, _, form, lemma, tags in syntactic_words(lines, path):
        lemma = lemma.replace("#", "")  # It marks the parts of a compound.
        shouted = form[1:].isupper() and not lemma.isupper()
        if lemma and tags and has_letter(form) and _NO_FORMS.isdisjoint(tags) and not shouted:
            yield Row(lemma, _cased(form, lemma), converted((*tags,)))


def _cased(form: str, lemma: str) -> str:
    """The form without the capital that a sentence's start gave it."""
    if not (form[0].isupper() and lemma[0].islower()):
        return form
    return lemma[0] + form[1:] if folded(form[0]) == folded(lemma[0]) else lower_initial(form)
