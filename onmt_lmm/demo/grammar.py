"""A synthetic English–Turkish grammar, and a corpus of it whose test needs unseen words."""

import random
from collections.abc import Mapping
from functools import cache
from itertools import product
from typing import NamedTuple

from onmt_lmm.corpora.bitext import Bitext
from onmt_lmm.demo import wordlist
from onmt_lmm.demo.harmony import attach
from onmt_lmm.demo.wordlist import Noun, Verb

_CASES = {"to": "(y)A", "in": "DA", "from": "DAn", "": "(y)I"}  # the last marks an object
_OWNERS = {"the": "", "my": "(I)m", "your": "(I)n", "our": "(I)mIz"}
_BE = {"I": "am", "you": "are", "she": "is", "we": "are", "they": "are"}
_PERSON_AFTER_PAST = {"I": "m", "you": "n", "she": "", "we": "k", "they": "lAr"}
_PERSON = {"I": "Im", "you": "sIn", "she": "", "we": "Iz", "they": "lAr"}
_TENSES = {"past": "DI", "present": "Iyor", "future": "(y)AcAk"}
_HELD_OUT = 0.1  # the share of forms that training never has
_MADE_UP = 0.4  # the share of nouns that give way to a loanword, a name or a number
KINDS = ("form", "stem", "name", "number")  # of unseen words
_SIZES = {"train": 12_000, "dev": 200, "test": 300}


class Phrase(NamedTuple):
    """Some English words, and the Turkish that says the same."""

    english: str
    turkish: str


def decline(noun: Noun, preposition: str, owner: str, plural: bool) -> Phrase:
    return Phrase(
        f"{preposition} {owner} {noun.english}{'s' * plural}".lstrip(),
        attach(noun.turkish, "lAr" * plural, _OWNERS[owner], _CASES[preposition]),
    )


def named(name: str, preposition: str) -> Phrase:
    """A name keeps its letters, and its ending follows an apostrophe."""
    ending = attach(name.lower(), _CASES[preposition])[len(name) :]
    return Phrase(f"{preposition} {name}".lstrip(), f"{name}'{ending}")


def counted(number: int, noun: Noun) -> Phrase:
    return Phrase(f"{number} {noun.english}s", f"{number} {noun.turkish}")


def conjugate(verb: Verb, person: str, tense: str, negative: bool) -> Phrase:
    negation = "not " * negative
    english = {
        "past": f"did not {verb.english}" if negative else verb.past,
        "present": f"{_BE[person]} {negation}{verb.progressive}",
        "future": f"will {negation}{verb.english}",
    }[tense]
    ending = (_PERSON_AFTER_PAST if tense == "past" else _PERSON)[person]
    return Phrase(
        f"{person} {english}", attach(verb.turkish, "mA" * negative, _TENSES[tense], ending)
    )


def sentence(*phrases: Phrase) -> tuple[str, str]:
    """Makes a pair from phrases in English order. Turkish has them in the opposite order."""
    english = " ".join(phrase.english for phrase in phrases)
    turkish = " ".join(phrase.turkish for phrase in reversed(phrases))
    capital = turkish[0].replace("i", "İ").upper()
    return f"{english[0].upper()}{english[1:]}.", f"{capital}{turkish[1:]}."


def _declensions(nouns: list[Noun], preposition: str) -> list[Phrase]:
    return [decline(*cell) for cell in product(nouns, [preposition], _OWNERS, (False, True))]


def _conjugations(verbs: list[Verb]) -> list[Phrase]:
    return [conjugate(*cell) for cell in product(verbs, _PERSON, _TENSES, (False, True))]


# Any noun may be an object, and only a place takes a preposition.
_NOUNS = {
    case: _declensions(wordlist.PLACES + ([] if case else wordlist.THINGS), case) for case in _CASES
}
_MOTIONS, _ACTIVITIES, _ACTIONS = map(
    _conjugations, (wordlist.MOTIONS, wordlist.ACTIVITIES, wordlist.ACTIONS)
)
# Each kind of sentence: its verbs, and the prepositions that each of its nouns may have.
_SENTENCES: list[tuple[list[Phrase], list[tuple[str, ...]]]] = [
    (_MOTIONS, [("to", "from")]),
    (_ACTIVITIES, [("in",)]),
    (_ACTIONS, [("",)]),
    (_ACTIONS, [("",), ("in",)]),
]


@cache
def _forms() -> frozenset[str]:
    """Those of the word list's stems."""
    slots = (*_NOUNS.values(), _MOTIONS, _ACTIVITIES, _ACTIONS)
    return frozenset(phrase.turkish for slot in slots for phrase in slot)


def kind_of(word: str) -> str:
    """Which of `KINDS` a word is, if training lacks it."""
    if word.isdigit():
        return "number"
    if "'" in word:
        return "name"
    return "form" if word in _forms() else "stem"


def _noun_phrase(rng: random.Random, preposition: str) -> Phrase:
    if rng.random() >= _MADE_UP:
        return rng.choice(_NOUNS[preposition])
    kind, word = rng.choice(KINDS[1:3] if preposition else KINDS[1:]), wordlist.made_up(rng)
    if kind == "number":
        return counted(rng.randrange(2, 10 ** rng.randint(2, 5)), rng.choice(wordlist.THINGS))
    if kind == "name":
        return named(word.capitalize(), preposition)
    return rng.choice(_declensions([Noun(word, word)], preposition))


def corpus(seed: int) -> Mapping[str, Bitext]:
    """Train, dev and test, with no sentence twice. Only dev and test have the held-out forms."""
    rng = random.Random(seed)
    held_out = set(rng.sample(sorted(_forms()), round(_HELD_OUT * len(_forms()))))
    used: set[str] = set()
    splits = {}
    for split, size in _SIZES.items():
        pairs: list[tuple[str, str]] = []
        while len(pairs) < size:
            verbs, nouns = rng.choice(_SENTENCES)
            phrases = [rng.choice(verbs), *(_noun_phrase(rng, rng.choice(each)) for each in nouns)]
            source, target = sentence(*phrases)
            allowed = split != "train" or held_out.isdisjoint(p.turkish for p in phrases)
            if allowed and source not in used:
                used.add(source)
                pairs.append((source, target))
        splits[split] = Bitext.of(pairs)
    return splits
