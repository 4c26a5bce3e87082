"""A sentence's marks as placeholders that a model can copy, and back.

A model may drop, repeat or misplace them. Such a translation is refused, and the marks are then
spread over a translation of the plain words, so that no markup is ever lost.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import groupby
from string import ascii_lowercase

from onmt_lmm.documents.segments import Kind, Mark, Piece
from onmt_lmm.text.files import clean

_LABEL = r"</?[a-z]\d*>|｟[^｟｠]*｠"
_NOT_TEXT = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff｟｠]|<unk>")  # XML forbids the first


def partners(pieces: Iterable[Piece]) -> dict[Mark, Mark]:
    """Each mark of a properly nested pair, with the other."""
    found: dict[Mark, Mark] = {}
    stack: list[Mark] = []
    for mark in _marks(pieces):
        if mark.kind is Kind.OPEN:
            stack.append(mark)
        elif mark.kind is Kind.CLOSE and stack and stack[-1].name == mark.name:
            found[mark], found[stack[-1]] = stack[-1], mark
            stack.pop()
        elif mark.kind is Kind.CLOSE:
            stack.clear()
    return found


def merged(pieces: Iterable[Piece]) -> list[Piece]:
    """With neighbouring texts joined, and no empty one."""
    found: list[Piece] = []
    for is_text, run in groupby(filter(None, pieces), lambda piece: isinstance(piece, str)):
        some = [*run]
        found += ["".join(map(str, some))] if is_text else some
    return found


def _marks(pieces: Iterable[Piece]) -> list[Mark]:
    return [piece for piece in pieces if isinstance(piece, Mark)]


class Sentence:
    def __init__(self, pieces: Iterable[Piece]) -> None:
        self._pieces = merged(pieces)
        self._partners, self._labels = partners(self._pieces), dict[Mark, str]()
        self.plain = clean("".join(p if isinstance(p, str) else _gap(p) for p in self._pieces))
        numbers = {*re.findall(r"\d+", self.plain)}
        for mark in _marks(self._pieces):
            number, letter = divmod(len(self._labels), len(ascii_lowercase))
            name = f"{ascii_lowercase[letter]}{number or ''}"
            if mark not in self._partners:
                fits = mark.example and mark.example not in numbers
                self._labels[mark] = mark.example if fits else f"｟{name}｠"
                numbers.add(mark.example)
            elif mark.kind is Kind.OPEN:
                self._labels[mark], self._labels[self._partners[mark]] = f"<{name}>", f"</{name}>"
        self.labelled = clean("".join(self._labels.get(p, p) for p in self._pieces))  # type: ignore[arg-type]

    def restored(self, translation: str) -> list[Piece] | None:
        """From the translation of `labelled`, unless its placeholders would damage the markup."""
        marks = {label: mark for mark, label in self._labels.items()}
        examples = (rf"|(?<!\d){label}(?!\d)" for label in marks if label.isdigit())
        parts = re.split(f"({_LABEL}{''.join(examples)})", translation)
        found: list[Piece] = [_NOT_TEXT.sub("", part) for part in parts]
        found[1::2] = [marks.get(label, "") for label in parts[1::2]]
        if len(_marks(found)) == len(marks) and self._shape(found) == self._shape(self._pieces):
            return self._spaced(found)
        return None

    def _shape(self, pieces: Sequence[Piece]) -> tuple[object, ...]:
        """What a translation must keep: each mark's parent, the pairs' text, the arguments' order.

        A mark whose partner is in another sentence is the parent of all that follows it.
        """
        stack: list[Mark | None] = [None]
        parents, with_text = {}, set[object]()
        for piece in pieces:
            if isinstance(piece, str):
                with_text.update(stack if any(map(str.isalnum, piece)) else ())
                continue
            parents[piece] = stack[-1]
            if piece.kind is Kind.CLOSE and self._partners.get(piece, piece) is stack[-1]:
                stack.pop()
            elif piece.kind in (Kind.OPEN, Kind.CLOSE):
                stack.append(piece)
        arguments = [mark for mark in parents if mark.kind is Kind.ARGUMENT]
        return parents, with_text & {None, *self._partners}, arguments

    def spread(self, translation: str) -> list[Piece]:
        """From the translation of `plain`: each mark goes as far into it as it was in the source.

        With too few words to give each pair some, the sentence stays as it was.
        """
        text = clean(_NOT_TEXT.sub("", re.sub(_LABEL, "", translation)))
        places = [0, *(gap.end() for gap in re.finditer(r" |(?<=\w)(?=\W+$)", text)), len(text)]
        texts = [piece for piece in self._pieces if isinstance(piece, str)]
        scale = len(text) / sum(map(len, texts))
        # Each text inside a pair takes at least one word, and leaves one for each later such text.
        needs = self._needs_a_word()
        last = bisect_left(places, len(text.rstrip(".!?…。؟") or text))
        if not text or sum(needs) > last:
            return self._pieces
        found: list[Piece] = []
        read, start, later = 0, 0, sum(needs)
        for number, (piece, need) in enumerate(zip(self._pieces, needs), 1):
            if isinstance(piece, str):
                read, later = read + len(piece), later - need
                end = bisect_left(places, read * scale)
                if end == len(places) or sum(places[end - 1 : end + 1]) > 2 * read * scale:
                    end -= 1
                end = max(start + need, min(end, last - later))
                end = len(places) - 1 if number == len(needs) else end
                piece, start = text[places[start] : places[end]], end
            found.append(piece)
        return self._spaced([*found, text[places[start] :]])

    def _needs_a_word(self) -> list[bool]:
        depth, needs = 0, []
        for piece in self._pieces:
            if piece in self._partners:
                depth += 1 if piece.kind is Kind.OPEN else -1
            needs.append(depth > 0 and isinstance(piece, str) and any(map(str.isalnum, piece)))
        return needs

    def _spaced(self, pieces: Iterable[Piece]) -> list[Piece]:
        """With spaces outside each pair, and between a word and a mark as in the source."""
        source = [" ", *self._pieces, " "]
        before = {b for a, b in zip(source, source[1:]) if isinstance(a, str) and a[-1].isspace()}
        after = {a for a, b in zip(source, source[1:]) if isinstance(b, str) and b[0].isspace()}
        found: list[Piece] = []
        opening: list[Piece] = []  # These wait for the next word, to follow its space.
        space = apart = in_word = False
        for piece in merged(pieces):
            if isinstance(piece, Mark) and piece.kind is Kind.OPEN:
                opening.append(piece)
                apart |= piece in before
            elif isinstance(piece, Mark) and piece.kind is Kind.CLOSE and not opening:
                found.append(piece)
                apart |= piece in after
            elif isinstance(piece, str) and piece.isspace():
                space = True
            else:
                text = piece if isinstance(piece, str) else "x"
                apart |= isinstance(piece, Mark) and piece in before
                space |= text[0].isspace() or (apart and in_word and text[0].isalnum())
                found += [" " * bool(space and found), *opening]
                found.append(clean(piece) if isinstance(piece, str) else piece)
                opening, space, in_word = [], text[-1].isspace(), text[-1].isalnum()
                apart = isinstance(piece, Mark) and piece in after
        return merged([*found, *opening])


def _gap(mark: Mark) -> str:
    return "" if mark.kind in (Kind.OPEN, Kind.CLOSE) else " "
