"""Putting a source's placeholders, tags and URLs in their places in a translation."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from onmt_lmm.text.words import Word

_TAG = re.compile(r"<(/?)([\w:-]+).*?(?<!/)>", re.DOTALL)
_OPENING = re.compile(r"(?<![a-z])(?:b(?=pt|x)|open|start|begin)", re.IGNORECASE)
_CLOSING = re.compile(r"/|(?<![a-z])(?:e(?=pt|x)|close|end)", re.IGNORECASE)


class Span(NamedTuple):
    word: Word
    position: int  # among the encoder's
    words_before: int  # in the source, that are no spans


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


def _groups(spans: Sequence[Span]) -> list[list[Span]]:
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


def are_in_order(spans: Sequence[Span], words: Sequence[Word]) -> bool:
    """Whether the words have each span as often as the source has, and its pairs well nested."""
    wanted = [span.word.text for span in spans]
    written = [*filter({*wanted}.__contains__, (word.text for word in words))]
    return Counter(written) == Counter(wanted) and len(_pairs(written)) == len(_pairs(wanted))


def with_spans(
    spans: Sequence[Span],
    given: Sequence[Word],
    words: Sequence[Word],
    attention: Sequence[np.ndarray],
) -> list[Word]:
    """The words that follow the `given` ones, with the other spans. Each word has its attention."""
    placer, done = _Placer(spans, words, attention), Counter(word.text for word in given)
    for group in _groups(spans):
        left = []
        for span in group:
            done[span.word.text] -= 1
            left += [span] * (done[span.word.text] < 0)
        placer.add(left, may_nest=len(group) == 1)
    return [placer.placed[at] for at in sorted(placer.placed)]


class _Placer:
    """A span keeps the place that the model gave it if it can, or else follows attention.

    A word's place is its number. A span that is put into a gap has a fraction.
    """

    def __init__(
        self, spans: Sequence[Span], words: Sequence[Word], attention: Sequence[np.ndarray]
    ) -> None:
        texts, self._attention = {span.word.text for span in spans}, attention
        self.placed = {float(n): word for n, word in enumerate(words) if word.text not in texts}
        self._written = {float(n): word for n, word in enumerate(words) if word.text in texts}
        self._plain = np.cumsum([0, *(word.text not in texts for word in words)])  # before each gap
        self._enclosed: list[tuple[float, float]] = []  # by a group, which no other may cross
        self._fractions: Iterator[float] = (n / (4 * len(spans)) - 0.5 for n in count())

    def add(self, group: Sequence[Span], may_nest: bool) -> None:
        closed = [] if may_nest else [*self._enclosed]
        places: list[float | None] = []
        for span in group:
            own = (at for at, word in self._written.items() if word.text == span.word.text)
            places.append(
                next((at for at in own if at not in places and _outside(at, closed)), None)
            )
        ordered, chosen = iter(sorted(at for at in places if at is not None)), [-1.0]
        places = [at if at is None else next(ordered) for at in places]
        for number, (span, at) in enumerate(zip(group, places)):
            if at is None:
                end = next((later for later in places[number:] if later is not None), np.inf)
                encloses = number > 0 and span.words_before > group[number - 1].words_before
                at = self._gap(span, chosen[-1], end, closed, encloses)
            written = self._written.pop(at, span.word)
            self.placed[at] = written if written.text == span.word.text else span.word
            chosen.append(at)
        self._enclosed += [(chosen[1], chosen[-1])] if group else []

    def _gap(
        self,
        span: Span,
        start: float,
        end: float,
        closed: Sequence[tuple[float, float]],
        encloses: bool,
    ) -> float:
        """The place between two that the least attention would cross. No pair is left empty."""
        leaning = [
            row[span.position + 1 :].sum() - row[: span.position].sum() for row in self._attention
        ]
        crossing, fraction = np.cumsum([0.0, *leaning]), next(self._fractions)
        gaps = [
            n
            for n in range(len(crossing))
            if start < n + fraction < end and _outside(n + fraction, closed)
        ]
        empty = encloses & (self._plain == self._plain[int(np.ceil(max(start, 0)))])
        return min(gaps, key=lambda n: (empty[n], crossing[n])) + fraction


def _outside(place: float, intervals: Sequence[tuple[float, float]]) -> bool:
    return not any(start < place < end for start, end in intervals)
