"""A source sentence as the speller can copy it, whatever tokens its encoder reads.

What the inventory cannot spell, or what must not be changed, gets a symbol of the sentence's own.
Those *extra* symbols are numbered on from the inventory's, and only copying can write them.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from enum import IntEnum
from itertools import accumulate, chain, compress
from typing import NamedTuple

import numpy as np

from onmt_lmm.text.inventory import Inventory, Spelling, written
from onmt_lmm.text.words import Word, split_words

_VERBATIM = re.compile(
    r"""｟[^｟｠]+｠
    | \b(?:[a-z]{2,8}://|www\.)[^\s<>"｟]*[\w/=\#]     # a URL, less the punctuation after it
    | \b[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+              # an email address
    | \{\{\ ?[\w.]+\ ?\}\} | \$?\{[\w.:!,]*\}          # {{name}}, ${name}, {0}
    | (?<!\d)%(?:\d+\$|\(\w+\))?[\d.]{0,5}l?[sdif@](?![a-z])
    | </?[A-Za-z][\w:-]*(?:\ [\w:-]+=(?:"[^"<>]*"|'[^'<>]*'|[^\s"'<>]+))*\ ?/?>
    | &(?:[a-z]{2,8}|\#\d+);""",
    re.VERBOSE,
)
_STAND_IN = "｟\ue000{}｠"  # which `split_words` keeps whole


class WordClass(IntEnum):
    """What an encoder is slow to learn of rare words, and copying depends on."""

    PLAIN, CAPITALISED, NUMBER, VERBATIM = range(4)


class Copyable(NamedTuple):
    spellings: list[Spelling]  # of its W words
    # (W, 3) each word's class, the first of the encoder's positions in it, and the one after those
    facts: np.ndarray
    extra: tuple[str, ...]  # the text of each extra symbol
    span_symbols: tuple[int, ...] = ()  # see `verbatim`

    @classmethod
    def of(cls, text: str, positions: Sequence[str], inventory: Inventory) -> Copyable:
        """From a clean sentence, and the token or other text at each of the encoder's positions."""
        spans = dict.fromkeys(_VERBATIM.findall(text))
        words, extra, classes = split_around(text, [*spans]), [], []
        for word in words:
            unknown = inventory.unknown(word.text)
            whole = word.text in spans or len(unknown) == len(word.text)
            extra += [word.text] if whole else unknown
            classes.append(WordClass.VERBATIM if whole else _word_class(word.text))
        own = tuple(dict.fromkeys(extra))
        facts = np.array([classes, *_aligned(words, positions)], np.int32).T
        spellings = [*map(inventory.extended(own).spell, words)]
        symbols = (max(each) for each, word in zip(spellings, words) if word.text in spans)
        return cls(spellings, facts, own, (*symbols,))

    def verbatim(self) -> list[int]:
        """The extra symbol of each placeholder, tag, URL and address, in the sentence's order."""
        return [*self.span_symbols]

    def spans(self) -> dict[int, int]:
        """How often the sentence has each extra symbol that stands for a whole word."""
        whole = compress(self.spellings, self.facts[:, 0] == WordClass.VERBATIM)
        counts = Counter(chain(*self.spellings))
        return {symbol: counts[symbol] for symbol in map(max, whole)}


def split_around(text: str, spans: Sequence[str]) -> list[Word]:
    """The words of a clean sentence, in which a source's verbatim spans stay whole."""
    if not spans:
        return split_words(text)
    stand_ins = {span: _STAND_IN.format(number) for number, span in enumerate(spans)}
    originals = {stand_in: span for span, stand_in in stand_ins.items()}
    sizes = sorted({*map(len, spans)} - {1}, reverse=True)

    def hidden(found: re.Match[str]) -> str:
        """A URL may have taken an ending."""
        span = next(filter(stand_ins.__contains__, (found[0][:size] for size in sizes)), "")
        return stand_ins.get(span, "") + found[0][len(span) :]

    words = split_words(_VERBATIM.sub(hidden, text))
    return [word._replace(text=originals.get(word.text, word.text)) for word in words]


def _word_class(text: str) -> WordClass:
    if text[0].isdigit() or text[-1].isdigit():
        return WordClass.NUMBER
    return WordClass.CAPITALISED if text[0].isupper() else WordClass.PLAIN


def _aligned(words: Sequence[Word], positions: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each word's start and end among the positions, whose text a transform may have changed."""
    texts = [word.text.replace(" ", "").lower() for word in words]
    tokens = [written(position).lower() for position in positions]
    ours, theirs = "".join(texts), "".join(tokens)
    ends = np.array([*accumulate(map(len, texts))], dtype=int)
    edges = np.stack([ends - [*map(len, texts)], ends - 1])  # each one's first and last character
    if ours in theirs:
        edges += theirs.rindex(ours)
    else:
        blocks = SequenceMatcher(None, ours, theirs, len(ours) > 1000).get_matching_blocks()
        same = [(a + n, b + n) for a, b, size in blocks for n in range(size)]
        known = np.array([(-1, -1), *same, (len(ours), len(theirs))])
        edges = np.interp(edges, *known.T).round()
    places = np.searchsorted([*accumulate(map(len, tokens))], edges, "right")
    first, last = places.clip(max=len(positions) - 1)
    return first, last + 1
