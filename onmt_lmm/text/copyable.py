"""A source sentence as the speller can copy it, whatever tokens its encoder reads.

What the inventory cannot spell, or what must not be changed, gets a symbol of the sentence's own.
Those *extra* symbols are numbered on from the inventory's, and only copying can write them.
"""

from __future__ import annotations

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from enum import IntEnum
from functools import lru_cache, reduce
from itertools import accumulate, chain, compress, repeat
from operator import iadd
from typing import Any, Callable, NamedTuple

import numpy as np

from onmt_lmm.text.dictionary import Hints
from onmt_lmm.text.inventory import Inventory, Spelling, written
from onmt_lmm.text.memo import memoised
from onmt_lmm.text.words import Word, split_piece, split_words

VERBATIM = re.compile(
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
    hints: Hints = Hints()

    @classmethod
    def of(
        cls,
        text: str,
        positions: Sequence[str],
        inventory: Inventory,
        hint: Callable[[Sequence[str]], Hints] = lambda words: Hints(),
    ) -> Copyable:
        """From a clean sentence, and the token or other text at each of the encoder's positions."""
        spans = dict.fromkeys(VERBATIM.findall(text) if _may_have_span(text) else ())
        if not (spans or inventory.unknown(text.replace(" ", ""))):
            described: list[Any] = reduce(iadd, map(_describer(inventory), text.split()), [])
            facts = _facts(described[1::3], texts := described[2::3], positions)
            return cls(described[::3], facts, (), (), hint(texts))
        words, extra, classes = split_around(text, [*spans]), [], []
        for word in words:
            unknown = inventory.unknown(word.text)
            whole = word.text in spans or len(unknown) == len(word.text)
            extra += [word.text] if whole else unknown
            classes.append(WordClass.VERBATIM if whole else _word_class(word.text))
        own = tuple(dict.fromkeys(extra))
        spellings = [*map(inventory.extended(own).spell, words)]
        texts = [word.text.replace(" ", "").lower() for word in words]
        symbols = (max(each) for each, word in zip(spellings, words) if word.text in spans)
        return cls(spellings, _facts(classes, texts, positions), own, (*symbols,), hint(texts))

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

    words = split_words(VERBATIM.sub(hidden, text))
    return [w._replace(text=originals[w.text]) if w.text in originals else w for w in words]


def _word_class(text: str) -> int:
    if text[0].isdigit() or text[-1].isdigit():
        return WordClass.NUMBER
    return WordClass.CAPITALISED if text[0].isupper() else WordClass.PLAIN


@lru_cache(4)
def _describer(inventory: Inventory) -> Callable[[str], tuple[Any, ...]]:
    """Gives the spelling, the class and the lower case of each word between two spaces, in turn."""

    def described(piece: str) -> tuple[Any, ...]:
        found: list[Any] = []
        for word in split_piece(piece):
            found += inventory.spell(word), int(_word_class(word.text)), word.text.lower()
        return (*found,)

    return memoised(described)


@memoised
def _folded(position: str) -> str:
    return written(position).lower()


def _facts(classes: Sequence[int], texts: Sequence[str], positions: Sequence[str]) -> np.ndarray:
    """Finds words in lower case among the positions, whose text a transform may have changed."""
    tokens = [*map(_folded, positions)]
    ours, theirs = "".join(texts), "".join(tokens)
    offset = theirs.rfind(ours)
    edges = [*accumulate(map(len, texts), initial=max(offset, 0))]
    starts, ends = edges[:-1], edges[1:]  # of the words, among the positions' characters
    if offset < 0:
        blocks = SequenceMatcher(None, ours, theirs, len(ours) > 1000).get_matching_blocks()
        same = [(a + n, b + n) for a, b, size in blocks for n in range(size)]
        known = np.array([(-1, -1), *same, (len(ours), len(theirs))])
        starts = np.interp(starts, *known.T).round().tolist()
        ends = (np.interp(np.subtract(ends, 1), *known.T).round() + 1).tolist()
    # The first position reaches back, and the last reaches on, as far as any word.
    borders = [*accumulate(map(len, tokens[:-1]))]
    firsts = map(bisect_right, repeat(borders), starts)
    afters = map(bisect_left, repeat([-1, *borders]), ends)
    facts = array("I", [*classes, *firsts, *afters])
    return np.frombuffer(facts, np.int32).reshape(3, -1).T
