"""SubRip and WebVTT. Text is replaced where it stands: pysubs2 drops ids, settings and notes."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from functools import partial
from typing import Callable

from onmt_lmm.documents.segments import Kind, Mark, Part, Piece, Slot, marked, written
from onmt_lmm.errors import InputError

_TIME = r"(?:\d+:)?\d\d?:\d\d?[,.]\d{1,3}"
_TIMING = rf"[ \t]*{_TIME}[ \t]*-->[ \t]*{_TIME}(?!\S).*"
_CUE = re.compile(rf"((?:(?!{_TIMING}).+\n)?{_TIMING}\n?)((?s:.*))")
_BETWEEN_CUES = re.compile(rf"(\n(?:[ \t]*\n)+|\n(?=\d+[ \t]*\n{_TIMING}))")
_NO_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?!\S)|\s*\Z")
_MARKUP = re.compile(r"</?[A-Za-z\d][^<>\n]*>|\{\\[^{}\n]*\}")
# A speaker's dash, at the start of a line or after the tags there
_DASH = re.compile(
    rf"((?:\A|\n)(?:{_MARKUP.pattern})*[ \t]*[-–—♪]+(?!\d)[ \t]*|[ \t]?♪|(?<!\s)\s+\Z)"
)


def read_srt(text: str) -> Iterator[Part]:
    return _cues(text, str, str)


def read_vtt(text: str) -> Iterator[Part]:
    if not text.startswith("WEBVTT"):
        raise InputError("it does not begin with WEBVTT.")
    return _cues(text, html.unescape, partial(html.escape, quote=False))


def _cues(
    text: str, unescape: Callable[[str], str], escape: Callable[[str], str]
) -> Iterator[Part]:
    line = 1
    for block in _BETWEEN_CUES.split(text):
        start = len(block) - len(block.lstrip())
        if _NO_CUE.match(block, start) and "-->" not in block:
            yield block
        elif (cue := _CUE.fullmatch(block, start)) and not re.search(f"(?m)^{_TIMING}", cue[2]):
            yield block[: cue.end(1)]
            turns = _DASH.split(cue[2])
            for turn, dash in zip(turns[::2], [*turns[1::2], ""]):
                pieces = [_piece(each, unescape) for each in marked(turn, _MARKUP)]
                yield from (Slot(turn, pieces, partial(_wrapped, turn.count("\n"), escape)), dash)
        else:
            raise InputError(f"line {line} does not begin one cue, with its two times and -->.")
        line += block.count("\n")


def _piece(piece: Piece, unescape: Callable[[str], str]) -> Piece:
    if isinstance(piece, str):
        return unescape(piece)
    return Mark(Kind.OBJECT, piece.value) if piece.kind is Kind.WORD else piece


def _wrapped(breaks: int, escape: Callable[[str], str], pieces: list[Piece]) -> str:
    """On as many lines as the source had, of about equal length."""
    words = written(pieces, lambda text: re.sub(r"[ \n]+", "\n", escape(text))).split("\n")
    lines: list[list[str]] = [[] for _ in range(breaks + 1)]
    sizes = [len(_MARKUP.sub("", word)) + 1 for word in words]
    before, total = 0, sum(sizes)
    for word, size in zip(words, sizes):
        lines[int((before + size / 2) / total * len(lines))].append(word)
        before += size
    return "\n".join(filter(str.strip, map(" ".join, lines))).replace("-->", "→")
