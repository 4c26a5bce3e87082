"""The target words that the training text gives for each source word, which the speller may copy.

Weights learn a word from many examples, and a table from one. The table holds rare words, so each
entry is sealed with its source word, and cannot be read without it.
"""

from __future__ import annotations

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

from onmt_lmm.text.alignment import links
from onmt_lmm.text.collector import long_lived
from onmt_lmm.text.inventory import Inventory, Spelling
from onmt_lmm.text.memo import memoised
from onmt_lmm.text.rare import digest
from onmt_lmm.text.words import Word, lower_initial, split_piece

Dictionary = Mapping[str, bytes]  # from a source word's digest to its sealed `Entry`

_MOST_WORDS = 100  # of a sentence that is aligned
_PLAIN = re.compile(r"[^\W\d_][^\d.@/:_]{0,31}")  # no number, address or code
_MOST_HINTS = 3  # for one source word
_LEAST_SHARE = 0.06  # of a source word's uses, from which a translation is offered
# A hint's grade says which of these counts it reaches, and which of these shares.
_COUNTS, _SHARES = (1, 2, 3, 6, 20), (0.15, 0.3, 0.6)


def _steps(count: int, share: float) -> tuple[bool, ...]:
    return (*(count >= each for each in _COUNTS), *(share >= each for each in _SHARES))


GRADES = [_steps(count, share) for count in _COUNTS for share in (0, *_SHARES)]
_folded = memoised(lower_initial)


class Entry(NamedTuple):
    uses: int  # the pairs that have the source word
    translations: dict[str, int]  # and those that link each of these to it, the commonest first

    def sealed(self, word: str) -> bytes:
        fields = self.uses, *chain(*self.translations.items())
        return _ciphered(" ".join(map(str, fields)).encode(), word)

    @classmethod
    def of(cls, dictionary: Dictionary, word: str) -> Entry:
        if not (sealed := dictionary.get(digest(word))):
            return cls(0, {})
        uses, *fields = _ciphered(sealed, word).decode().split(" ")
        return cls(int(uses), dict(zip(fields[::2], map(int, fields[1::2]))))


def _ciphered(data: bytes, word: str) -> bytes:
    """This is its own inverse."""
    stream = hashlib.shake_128(word.encode()).digest(len(data))
    return bytes(map(int.__xor__, data, stream))


@memoised
def _words(piece: str) -> tuple[str, ...]:
    return (*(word.text for word in split_piece(piece) if word.text[0].isalnum()),)


def _sentence(text: str) -> list[str]:
    return [*chain.from_iterable(map(_words, text.split()))]


def _usual_case(sentences: Iterable[Sequence[str]]) -> dict[str, str]:
    """How each word is mostly written when it does not start a sentence."""
    inside = Counter(chain.from_iterable(words[1:] for words in sentences))
    return {_folded(word): word for word, _ in reversed(inside.most_common())}


def _linked(sources: list[list[str]], targets: list[list[str]]) -> Counter[tuple[str, str]]:
    """How many pairs link each two words. What a pair copies is left out: it may be a secret."""
    counts = Counter[tuple[str, str]]()
    for pair, rows, columns in links(sources, targets):
        source, target = sources[pair], targets[pair]
        own = ((source[row], target[column]) for row, column in zip(rows, columns))
        translated = ((word, _folded(other)) for word, other in own if other.lower() not in source)
        counts.update(dict.fromkeys(translated).keys())
    return counts


@long_lived()
def learn(pairs: Iterable[Sequence[str]], known: Dictionary) -> Dictionary:
    """The known dictionary, with the best translations of each source word in these pairs.

    A word keeps its known entry if more pairs bore that out, since a few pairs align poorly.
    """
    distinct = dict.fromkeys((source.lower(), target) for source, target in pairs)
    split = ((_sentence(source), _sentence(target)) for source, target in distinct)
    short = [pair for pair in split if max(map(len, pair)) <= _MOST_WORDS]
    sources, targets = ([pair[side] for pair in short] for side in (0, 1))
    found, usual = defaultdict[str, Counter[str]](Counter), _usual_case(targets)
    for (word, translation), count in _linked(sources, targets).items():
        if _PLAIN.fullmatch(word) and _PLAIN.fullmatch(translation):
            found[word][usual.get(translation, translation)] = count
    uses, dictionary = Counter(chain.from_iterable(map(set, sources))), {**known}
    for word, translations in found.items():
        if (total := uses[word]) >= Entry.of(known, word).uses:
            # Training leaves each pair out in turn, so a little more is kept than is ever offered.
            best = translations.most_common(_MOST_HINTS + 1)
            kept = {text: count for text, count in best if count >= _LEAST_SHARE * (total - 1)}
            dictionary[digest(word)] = Entry(total, kept).sealed(word)
    return dictionary


class Hints(NamedTuple):
    """The translations that are offered for the words of a source sentence."""

    spellings: Sequence[Spelling] = ()
    places: Sequence[int] = ()  # of their words
    grades: Sequence[int] = ()  # how well the training text bears each out


class Hinter:
    def __init__(self, dictionary: Dictionary, inventory: Inventory) -> None:
        self._dictionary, self._inventory = dictionary, inventory
        self._offered = lru_cache(1 << 17)(self._offer)
        self._entry = memoised(partial(Entry.of, dictionary))

    def __call__(self, source: Sequence[str], trained_on: str = "") -> Hints:
        """For a sentence's words in lower case.

        In training the dictionary is to be as it would be without the pair, whose target is
        `trained_on`. Otherwise a word that was seen once would always have the right hint.
        """
        if not self._dictionary:
            return Hints()
        written, found, capital = {*map(_folded, _sentence(trained_on))}, [], True
        for place, word in enumerate(source):
            if translations := self._entry(word).translations:
                own = [_folded(each) in written for each in translations] if trained_on else ()
                for spelling, grade in self._offered(word, capital, *own):
                    found.append((spelling, place, grade))
            capital = capital and not word[0].isalnum()
        return Hints(*zip(*found))

    def _offer(self, word: str, capital: bool, *left_out: bool) -> list[tuple[Spelling, int]]:
        """In training, `left_out` says which of the translations the pair has."""
        entry, offered = self._entry(word), []
        uses, counts = entry.uses - bool(left_out), Counter(entry.translations)
        counts -= Counter(dict(zip(counts, left_out)))
        for text, count in counts.most_common(_MOST_HINTS):
            share, text = count / max(uses, count), text[0].upper() + text[1:] if capital else text
            if share >= _LEAST_SHARE and not self._inventory.unknown(text):
                grade = GRADES.index(_steps(count, share))
                offered.append((self._inventory.spell(Word(text)), grade))
        return offered
