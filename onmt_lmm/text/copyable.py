"""A source sentence as the speller can copy it, whatever tokens its encoder reads.

What the inventory cannot spell, or what must not be changed, gets a symbol of the sentence's own.
Those *extra* symbols are numbered on from the inventory's, and only copying can write them.
"""

from __future__ import annotations

import re
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from enum import IntEnum
from itertools import accumulate, chain, compress
from typing import NamedTuple

import numpy as np

from onmt_lmm.text.inventory import Inventory, Spelling, written
from onmt_lmm.text.memo import memoised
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
# Each of those spans has one of these, which are much quicker to look for.
_SIGNS = ("｟", "://", "www.", "@", "{", "%", "<", "&")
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
        spans = dict.fromkeys(_VERBATIM.findall(text) if _may_have_span(text) else ())
        words = split_around(text, [*spans])
        texts = [word.text for word in words]
        classes, extra = [*map(_word_class, texts)], []
        if spans or inventory.unknown("".join(texts)):
            for place, word in enumerate(texts):
                unknown = inventory.unknown(word)
                if word in spans or len(unknown) == len(word):
                    classes[place], unknown = WordClass.VERBATIM.value, [word]
                extra += unknown
        own = tuple(dict.fromkeys(extra))
        facts = np.array([classes, *_aligned(texts, positions)], np.int32).T
        spellings = inventory.extended(own).spell_all(words)
        of_spans = compress(spellings, map(spans.__contains__, texts)) if spans else ()
        return cls(spellings, facts, own, (*map(max, of_spans),))

    def verbatim(self) -> list[int]:
        """The extra symbol of each placeholder, tag, URL and address, in the sentence's order."""
        return [*self.span_symbols]

    def spans(self) -> dict[int, int]:
        """How often the sentence has each extra symbol that stands for a whole word."""
        whole = compress(self.spellings, self.facts[:, 0] == WordClass.VERBATIM)
        counts = Counter(chain(*self.spellings))
        return {symbol: counts[symbol] for symbol in map(max, whole)}


def _may_have_span(text: str) -> bool:
    return any(map(text.__contains__, _SIGNS))


def split_around(text: str, spans: Sequence[str]) -> list[Word]:
    """The words of a clean sentence, in which a source's verbatim spans stay whole."""
    if not (spans and _may_have_span(text)):
        return split_words(text)
    stand_ins = {span: _STAND_IN.format(number) for number, span in enumerate(spans)}
    originals = {stand_in: span for span, stand_in in stand_ins.items()}
    sizes = sorted({*map(len, spans)} - {1}, reverse=True)

    def hidden(found: re.Match[str]) -> str:
        """A URL may have taken an ending."""
        span = next(filter(stand_ins.__contains__, (found[0][:size] for size in sizes)), "")
        return stand_ins.get(span, "") + found[0][len(span) :]

    words = split_words(_VERBATIM.sub(hidden, text))
    return [w._replace(text=originals[w.text]) if w.text in originals else w for w in words]


@memoised
def _word_class(text: str) -> int:
    if text[0].isdigit() or text[-1].isdigit():
        return WordClass.NUMBER.value
    return (WordClass.CAPITALISED if text[0].isupper() else WordClass.PLAIN).value


_folded_word = memoised(lambda text: text.replace(" ", "").lower())
_folded_token = memoised(lambda token: written(token).lower())


def _aligned(words: Sequence[str], positions: Sequence[str]) -> tuple[list[int], list[int]]:
    """Each word's start and end among the positions, whose text a transform may have changed."""
    texts, tokens = [*map(_folded_word, words)], [*map(_folded_token, positions)]
    ours, theirs = "".join(texts), "".join(tokens)
    offset = theirs.rfind(ours)
    edges = [*accumulate(map(len, texts), initial=max(offset, 0))]
    firsts, lasts = edges[:-1], [end - 1 for end in edges[1:]]  # each word's characters
    if offset < 0:
        blocks = SequenceMatcher(None, ours, theirs, len(ours) > 1000).get_matching_blocks()
        same = [(a + n, b + n) for a, b, size in blocks for n in range(size)]
        known = np.array([(-1, -1), *same, (len(ours), len(theirs))])
        firsts, lasts = np.interp([firsts, lasts], *known.T).round().tolist()
    ends = [*accumulate(map(len, tokens[:-1]))]
    return [bisect(ends, at) for at in firsts], [bisect(ends, at) + 1 for at in lasts]
