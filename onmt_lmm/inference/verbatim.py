"""Holding a translation to what its source has verbatim.

Each placeholder, tag and URL stands as often as in the source, paired tags are well nested, and a
name or number that the source repeats in a row is not cut short. The beam cannot see to that: a
prefix that puts off an unlikely span always beats one that writes it. So a translation that falls
short is mended, and search is then made to write those words.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, groupby

from onmt_lmm.inference.spans import Span, are_in_order, with_spans
from onmt_lmm.search.goals import Hypothesis, Words
from onmt_lmm.text.copyable import Copyable, WordClass
from onmt_lmm.text.inventory import JOIN_RIGHT, Inventory, Spelling
from onmt_lmm.text.words import Word


def _repeated_runs(source: Copyable) -> Iterator[slice]:
    """Where numbers stand side by side and one of them twice. Or names do, and then only from the
    first that is repeated to the last."""
    kinds = source.facts[:, 0].tolist()
    for kind, run in groupby(range(len(kinds)), kinds.__getitem__):
        if kind in (WordClass.CAPITALISED, WordClass.NUMBER) and len(places := [*run]) > 1:
            words = [(*(s for s in source.spellings[at] if s > JOIN_RIGHT),) for at in places]
            counts = Counter(words)
            if repeated := [at for at, word in zip(places, words) if counts[word] > 1]:
                whole = places if kind == WordClass.NUMBER else repeated
                yield slice(whole[0], whole[-1] + 1)


class Verbatim:
    """What one source sentence holds its translations to."""

    def __init__(self, source: Copyable, runs: Sequence[slice], inventory: Inventory) -> None:
        self._inventory, self._symbols = inventory.extended(source.extra), {*source.verbatim()}
        words = self._inventory.read(chain(*source.spellings))
        self._runs = [[word.text for word in words[run]] for run in runs]
        texts = {self._inventory.symbols[symbol] for symbol in self._symbols}
        plain = accumulate(int(word.text not in texts) for word in words)
        every = map(Span, words, source.facts[:, 1].tolist(), plain)
        self.spans = [span for span in every if span.word.text in texts]

    @classmethod
    def of(cls, source: Copyable | None, inventory: Inventory) -> Verbatim | None:
        runs = [*_repeated_runs(source)] if source else []
        return cls(source, runs, inventory) if source and (runs or source.verbatim()) else None

    def mended(self, found: Hypothesis, given: int) -> Words:
        """Its words, if they will do. The first `given` stay. Spans need its attention."""
        parts = [*map(self._apart, found.words)]
        start, before = [*chain(*parts[:given])], [*chain(*parts[given:])]
        words = before
        if not are_in_order(self.spans, [*start, *words]):
            paid = zip(found.attention[given:], parts[given:])
            words = with_spans(
                self.spans, start, words, [r.numpy() for r, own in paid for _ in own]
            )
        for run in self._runs:
            text = " ".join(word.text for word in (*start, *words))
            if any(text.count(part) < times for part, times in Counter(run).items()):
                words = _with_run(words, run)
        spelled = *found.words[:given], *map(self._inventory.spell, words)
        return found.words if words == before else spelled

    def _apart(self, word: Spelling) -> list[Word]:
        """The word, or its pieces if the model has written a span inside it."""
        if self._symbols.isdisjoint(word) or not (whole := self._inventory.read(word)):
            return self._inventory.read(word)
        runs = groupby((s for s in word if s > JOIN_RIGHT), self._symbols.__contains__)
        pieces = chain.from_iterable(zip(run) if span else [(*run,)] for span, run in runs)
        words = [self._inventory.read(piece)[0]._replace(joins_left=True) for piece in pieces]
        words[0] = words[0]._replace(joins_left=whole[0].joins_left)
        return [*words[:-1], words[-1]._replace(joins_right=whole[0].joins_right)]


def _with_run(words: list[Word], run: list[str]) -> list[Word]:
    """Completes the first shortened copy of the run. Its last word may have taken an ending."""
    numbers = any(map(str.isdigit, run[0]))

    def is_part(word: Word) -> bool:
        return word.text[0].isdigit() if numbers else word.text.startswith((*run,))

    for copied, group in groupby(range(len(words)), lambda at: is_part(words[at])):
        first, *_, last = [*group] * 2
        copy = [word.text for word in words[first : last + 1]]
        if copied and (_loses_digits(copy, run) if numbers else _loses_words(copy, run)):
            ending = re.split(r"\d" if numbers else re.escape(run[-1]), copy[-1])[-1]
            ending = "" if run[-1].endswith(ending) else ending
            whole = [*map(Word, run[:-1]), Word(run[-1] + ending, False, words[last].joins_right)]
            whole[0] = whole[0]._replace(joins_left=words[first].joins_left)
            return [*words[:first], *whole, *words[last + 1 :]]
    return words


def _loses_words(copy: Sequence[str], run: Sequence[str]) -> bool:
    whole = {*copy[:-1], run[-1]} == {*run} and copy[-1].startswith(run[-1])
    return whole and len(copy) < len(run)


def _loses_digits(copy: Sequence[str], run: Sequence[str]) -> bool:
    """With under half of them it may be another way to write the number, as in 3 million."""
    ours, theirs = ([*filter(str.isdigit, "".join(texts))] for texts in (copy, run))
    left = iter(theirs)
    return len(theirs) / 2 <= len(ours) < len(theirs) and all(digit in left for digit in ours)
