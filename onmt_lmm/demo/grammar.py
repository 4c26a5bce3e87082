"""A synthetic English–Turkish grammar, and a corpus of it in which some forms are held out."""

import random
from collections.abc import Mapping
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
_SIZES = {"train": 12_000, "dev": 200, "test": 300}


class Phrase(NamedTuple):
    """Some English words, and the one Turkish word that says the same."""

    english: str
    turkish: str


def decline(noun: Noun, preposition: str, owner: str, plural: bool) -> Phrase:
    return Phrase(
        f"{preposition} {owner} {noun.english}{'s' * plural}".lstrip(),
        attach(noun.turkish, "lAr" * plural, _OWNERS[owner], _CASES[preposition]),
    )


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


def _nouns(nouns: list[Noun], *prepositions: str) -> list[Phrase]:
    return [decline(*cell) for cell in product(nouns, prepositions, _OWNERS, (False, True))]


def _verbs(verbs: list[Verb]) -> list[Phrase]:
    return [conjugate(*cell) for cell in product(verbs, _PERSON, _TENSES, (False, True))]


def _frames() -> list[list[list[Phrase]]]:
    """Each kind of sentence, as the choices for each of its phrases."""
    where, what = _nouns(wordlist.PLACES, "in"), _nouns(wordlist.THINGS, "")
    actions = _verbs(wordlist.ACTIONS)
    return [
        [_verbs(wordlist.MOTIONS), _nouns(wordlist.PLACES, "to", "from")],
        [_verbs(wordlist.ACTIVITIES), where],
        [actions, what],
        [actions, what, where],
    ]


def corpus(seed: int) -> Mapping[str, Bitext]:
    """Train, dev and test, with no sentence twice. Only dev and test have the held-out forms."""
    rng, frames = random.Random(seed), _frames()
    forms = sorted({phrase.turkish for frame in frames for slot in frame for phrase in slot})
    held_out = set(rng.sample(forms, round(_HELD_OUT * len(forms))))
    used: set[str] = set()
    splits = {}
    for split, size in _SIZES.items():
        pairs: list[tuple[str, str]] = []
        while len(pairs) < size:
            phrases = [rng.choice(slot) for slot in rng.choice(frames)]
            source, target = sentence(*phrases)
            allowed = split != "train" or held_out.isdisjoint(p.turkish for p in phrases)
            if allowed and source not in used:
                used.add(source)
                pairs.append((source, target))
        splits[split] = Bitext.of(pairs)
    return splits
