"""Five invented languages, one for each way of inflecting, with one made-up source language."""

import itertools
import random
from typing import NamedTuple

CELLS = [*itertools.product(("I", "we", "they"), ("did", "will"))]
_CONSONANTS, _STEMS, _NOUNS = "bdfgklmnprstvz", 60, 20


def _harmony(stem, cell):
    return stem + ("dAm", "cAm", "dAk", "cAk", "dAlAr", "cAlAr")[cell].replace("A", stem[3])


def _prefixes(stem, cell):
    return ("nili", "nita", "tuli", "tuta", "wali", "wata")[cell] + stem


def _circumfixes(stem, cell):
    return ("ge{}t", "ver{}t", "ge{}en", "ver{}en", "be{}st", "{}st")[cell].format(stem)


def _vowel_patterns(stem, cell):
    patterns = ("{}a{}a{}tu", "a{}{}u{}u", "{}u{}i{}na", "na{}{}i{}", "{}aa{}a{}u", "ya{}a{}i{}un")
    return patterns[cell].format(*stem[::2])


def _reduplication(stem, cell):
    start, infixed = stem[:2], f"{stem[0]}um{stem[1:]}"
    return (stem, start + stem, "nag" + stem, "nag" + start + stem, infixed, stem + stem)[cell]


LANGUAGES = {
    "suffixes with harmony": _harmony,
    "prefixes": _prefixes,
    "circumfixes": _circumfixes,
    "roots with vowel patterns": _vowel_patterns,
    "reduplication": _reduplication,
}


class Example(NamedTuple):
    source: str
    target: str  # It starts with the verb.
    form: str
    stem: str
    cell: int


def corpus(language, repeats):
    """The training examples, in which every third stem lacks a form, and one of every form."""
    chance, inflect = random.Random(0), LANGUAGES[language]

    def words(count):
        skeletons = chance.sample([*itertools.permutations(_CONSONANTS, 3)], count)
        return [f"{a}{chance.choice('aeiou')}{b}{chance.choice('ae')}{c}" for a, b, c in skeletons]

    sources, targets = words(_STEMS + _NOUNS), words(_STEMS + _NOUNS)
    nouns = [*zip(sources, targets)][_STEMS:]

    def example(verb, cell):
        (person, tense), (noun, translated) = CELLS[cell], chance.choice(nouns)
        form = inflect(targets[verb], cell)
        source = f"{person} {tense} {sources[verb]} the {noun}."
        return Example(source, f"{form} {translated}.", form, targets[verb], cell)

    every = [*itertools.product(range(_STEMS), range(len(CELLS)))]
    seen = [(verb, cell) for verb, cell in every if verb % 3 or cell != verb // 3 % len(CELLS)]
    train = [example(*each) for each in seen * repeats]
    chance.shuffle(train)
    return train, [example(*each) for each in every]
