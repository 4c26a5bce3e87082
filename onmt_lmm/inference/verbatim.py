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
from itertools import chain, count, groupby
from typing import NamedTuple

import numpy as np

from onmt_lmm.search.goals import Hypothesis, Words
from onmt_lmm.text.copyable import Copyable, WordClass
from onmt_lmm.text.inventory import JOIN_RIGHT, Inventory, Spelling
from onmt_lmm.text.words import Word

_TAG = re.compile(r"<(/?)([\w:-]+).*?(?<!/)>", re.DOTALL)
_OPENING = re.compile(r"(?<![a-z])(?:b(?=pt|x)|open|start|begin)", re.IGNORECASE)
_CLOSING = re.compile(r"/|(?<![a-z])(?:e(?=pt|x)|close|end)", re.IGNORECASE)
_NAMES = WordClass.CAPITALISED.value, WordClass.NUMBER.value


def _role(span: str) -> tuple[str, bool]:
    """What a span has in common with its partner, and whether it is the one that closes."""
    if tag := _TAG.fullmatch(span):
        return tag[2].lower(), bool(tag[1])
    if span[0] not in "｟{":
        return span, False
    name, closing = _CLOSING.subn("", span.split("：")[0], 1)
    return (name if closing else _OPENING.sub("", name, 1)).rstrip("｠}"), bool(closing)


def _pairs(spans: Sequence[str]) -> list[tuple[int, int]]:
    """The places of the spans that are well nested pairs, inner ones first."""
    opened: list[tuple[str, int]] = []
    pairs = []
    for place, (name, closing) in enumerate(map(_role, spans)):
        if not closing:
            opened.append((name, place))
        elif partners := [depth for depth, (other, _) in enumerate(opened) if other == name]:
            pairs.append((opened[partners[-1]][1], place))
            del opened[partners[-1] :]
    return pairs


class _Span(NamedTuple):
    word: Word
    position: int  # among the encoder's


def _groups(spans: Sequence[_Span]) -> list[list[_Span]]:
    """Each outer pair with the pairs inside it, which keep their order, and then each other span.

    A tag that closes one of an earlier sentence keeps its place among all the tags.
    """
    texts = [span.word.text for span in spans]
    pairs = _pairs(texts)
    paired = {*chain(*pairs)}
    if any(_TAG.fullmatch(t) and _role(t)[1] for n, t in enumerate(texts) if n not in paired):
        paired |= {n for n, text in enumerate(texts) if _TAG.fullmatch(text)}
        pairs = [(0, len(spans) - 1)]
    groups, end = [], -1
    for first, last in sorted(pairs):
        if first > end:
            groups.append([spans[n] for n in range(first, last + 1) if n in paired])
            end = last
    return groups + [[span] for n, span in enumerate(spans) if n not in paired]


def _repeated_runs(source: Copyable) -> Iterator[slice]:
    """Where names or numbers stand side by side, from the first that is repeated to the last."""
    named = [kind in _NAMES for kind in source.facts[:, 0].tolist()]
    for is_name, run in groupby(range(len(named)), named.__getitem__):
        if is_name and len(places := [*run]) > 1:
            words = [(*(s for s in source.spellings[at] if s > JOIN_RIGHT),) for at in places]
            counts = Counter(words)
            if repeated := [at for at, word in zip(places, words) if counts[word] > 1]:
                yield slice(repeated[0], repeated[-1] + 1)


class Verbatim:
    """What one source sentence holds its translations to."""

    def __init__(self, source: Copyable, runs: Sequence[slice], inventory: Inventory) -> None:
        self._inventory, self._symbols = inventory.extended(source.extra), {*source.verbatim()}
        words = self._inventory.read(chain(*source.spellings))
        self._runs = [[word.text for word in words[run]] for run in runs]
        self._texts = {self._inventory.symbols[symbol] for symbol in self._symbols}
        every = map(_Span, words, source.facts[:, 1].tolist())
        self.spans = [span for span in every if span.word.text in self._texts]

    @classmethod
    def of(cls, source: Copyable | None, inventory: Inventory) -> Verbatim | None:
        runs = [*_repeated_runs(source)] if source else []
        return cls(source, runs, inventory) if source and (runs or source.verbatim()) else None

    def mended(self, found: Hypothesis, given: int) -> Words:
        """Its words, if they will do. The first `given` stay. Spans need its attention."""
        start, parts = found.words[:given], [*map(self._apart, found.words)]
        words = before = [*chain(*parts[given:])]
        texts = [word.text for word in chain(*parts) if word.text in self._texts]
        wanted = [span.word.text for span in self.spans]
        if Counter(texts) != Counter(wanted) or len(_pairs(texts)) != len(_pairs(wanted)):
            rows = [
                row.numpy() for row, own in zip(found.attention[given:], parts[given:]) for _ in own
            ]
            words = self._with_spans(words, rows, Counter(w.text for w in chain(*parts[:given])))
        for run in self._runs:
            words = _with_run(words, run, [word.text for word in chain(*parts[:given])])
        return found.words if words == before else (*start, *map(self._inventory.spell, words))

    def _apart(self, word: Spelling) -> list[Word]:
        """The word, or its pieces if the model has written a span inside it."""
        if self._symbols.isdisjoint(word) or not (whole := self._inventory.read(word)):
            return self._inventory.read(word)
        runs = groupby((s for s in word if s > JOIN_RIGHT), self._symbols.__contains__)
        pieces = chain.from_iterable(zip(run) if span else [(*run,)] for span, run in runs)
        words = [self._inventory.read(piece)[0]._replace(joins_left=True) for piece in pieces]
        words[0] = words[0]._replace(joins_left=whole[0].joins_left)
        return [*words[:-1], words[-1]._replace(joins_right=whole[0].joins_right)]

    def _with_spans(
        self, words: Sequence[Word], attention: Sequence[np.ndarray], given: Counter[str]
    ) -> list[Word]:
        """A span keeps the place that the model gave it if it can, or else follows attention."""
        placed = {float(n): word for n, word in enumerate(words) if word.text not in self._texts}
        written = {float(n): word for n, word in enumerate(words) if word.text in self._texts}
        enclosed: list[tuple[float, float]] = []  # by a group, which no other may cross
        ticks = (n / (4 * len(self.spans)) - 0.5 for n in count())  # order the spans in one gap
        for group in _groups(self.spans):
            outer = enclosed if len(group) > 1 else []
            spans, places = [], list["float | None"]()
            for span in group:
                if given[span.word.text]:
                    given[span.word.text] -= 1
                    continue
                own = (at for at, word in written.items() if word.text == span.word.text)
                spans.append(span)
                places.append(
                    next((at for at in own if at not in places and _outside(at, outer)), None)
                )
            ordered = iter(sorted(at for at in places if at is not None))
            places, chosen = [at if at is None else next(ordered) for at in places], [-1.0]
            for number, (span, at) in enumerate(zip(spans, places)):
                if at is None:
                    end = next((later for later in places[number:] if later is not None), np.inf)
                    costs, tick = _crossings(attention, span.position), next(ticks)
                    gaps = [n for n in range(len(costs)) if chosen[-1] < n + tick < end]
                    at = min((n for n in gaps if _outside(n + tick, outer)), key=costs.item) + tick
                own_word = written.pop(at, span.word)
                placed[at] = own_word if own_word.text == span.word.text else span.word
                chosen.append(at)
            enclosed += [(chosen[1], chosen[-1])] if spans else []
        return [placed[at] for at in sorted(placed)]


def _outside(place: float, intervals: Sequence[tuple[float, float]]) -> bool:
    return not any(start < place < end for start, end in intervals)


def _crossings(attention: Sequence[np.ndarray], position: int) -> np.ndarray:
    """For each gap between the words: how much of their attention would cross a span there."""
    leaning = [row[position + 1 :].sum() - row[:position].sum() for row in attention]
    return np.cumsum([0.0, *leaning])


def _with_run(words: list[Word], run: list[str], given: list[str]) -> list[Word]:
    """Completes the first copy of the run that lacks only repeats. It may have taken an ending."""
    text = " ".join([*given, *(word.text for word in words)])
    if all(text.count(part) >= times for part, times in Counter(run).items()):
        return words
    for start in range(len(words)):
        end, left = start, iter(run[:-1])
        while end < len(words) and words[end].text in left:
            end += 1
        for last in (end, end - 1):
            copy = [word.text for word in words[start : last + 1]]
            ending = copy[-1].removeprefix(run[-1]) if last >= start and last < len(words) else "0"
            complete = copy and {*copy[:-1], run[-1]} == {*run} and copy[-1].startswith(run[-1])
            if complete and not ending[:1].isdigit() and len(copy) < len(run):
                whole = [*map(Word, run[:-1]), words[last]._replace(joins_left=False)]
                whole[0] = whole[0]._replace(joins_left=words[start].joins_left)
                return [*words[:start], *whole, *words[last + 1 :]]
    return words
