"""Reading the IWSLT releases of the TED talks as they are distributed.

Their XML is often not well formed (a bare `&` or `<` in a sentence), so no XML parser reads it.
"""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from onmt_lmm.corpora.bitext import Pair
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import clean, read_lines, read_parallel

_TAGS = "url|keywords|speaker|talkid|title|description|reviewer|translator|doc|transcript"
_METADATA = re.compile(rf"^</?(?:{_TAGS})\b|</(?:{_TAGS})>$")
# `html.unescape` alone would also read the `&not` of "R&notes" as an entity.
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d+|#x[0-9a-fA-F]+);")
_DOC_OR_SEGMENT = re.compile(
    r"""<doc\b[^>]*?docid=["']?([^"'\s>]*)|<seg\s+id=["']?(\w+)["']?\s*(?:/>|>(.*?)(</seg>|<seg\b|\Z))""",
    re.DOTALL,
)


def read_training(release: Path, languages: Sequence[str]) -> list[Pair]:
    """The sentences of `train.tags.*`, without the lines about each talk."""
    paths = _find(release, "train.tags.{pair}.{language}", languages)
    pairs = []
    for number, pair in enumerate(read_parallel(*paths), 1):
        about_talk = [bool(_METADATA.search(line)) for line in pair]
        if not any(about_talk):
            pairs.append(tuple(map(_text, pair)))
        elif not all(about_talk) and all(pair):
            raise InputError(
                f"{paths[0]} and {paths[1]} are out of step at line {number}: "
                "one has a tag and the other a sentence"
            )
    return _with_text(pairs, paths)


def read_set(release: Path, name: str, languages: Sequence[str]) -> list[Pair]:
    """The segments of a dev or test set, such as `tst2010` or `TEDX.dev2012`."""
    series = "" if name.startswith(("TED.", "TEDX.")) else "TED."
    paths = _find(release, f"IWSLT*.{series}{name}.{{pair}}.{{language}}.xml", languages)
    pairs: list[Pair] = []
    for source, target in zip_longest(*map(_segments, paths), fillvalue=("no more segments", "")):
        if source[0] != target[0]:
            raise InputError(f"{paths[0]} has {source[0]} where {paths[1]} has {target[0]}")
        pairs.append((source[1], target[1]))
    return _with_text(pairs, paths)


def _segments(path: Path) -> Iterator[tuple[str, str]]:
    """Each segment's place in its file, and its text."""
    content, talk = "\n".join(read_lines(path)), None
    for match in _DOC_OR_SEGMENT.finditer(content):
        if match[1] is not None:
            talk = match[1]
        elif match[4] in (None, "</seg>"):
            yield f"segment {match[2]} of talk {talk}", _text(match[3] or "")
        else:
            line = content.count("\n", 0, match.start()) + 1
            raise InputError(f"{path}, line {line}: the segment has no </seg>")


def _text(markup: str) -> str:
    return clean(_ENTITY.sub(lambda match: html.unescape(match[0]), markup))


def _with_text(pairs: list[Pair], paths: Sequence[Path]) -> list[Pair]:
    if not pairs:
        raise InputError(f"{paths[0]} and {paths[1]} hold no sentences")
    return pairs


def _copies(release: Path, name: str) -> list[Path]:
    """The files of this name, plain or compressed. `gunzip -k` leaves both, and one is enough."""
    found = (path for suffix in (".xz", ".bz2", ".gz", "") for path in release.rglob(name + suffix))
    return sorted({re.sub(r"\.(xz|bz2|gz)$", "", str(path)): path for path in found}.values())


def _find(release: Path, pattern: str, languages: Sequence[str]) -> list[Path]:
    """Each language's file anywhere under `release`, which may be for either direction."""
    directions = ["-".join(languages), "-".join(reversed(languages))]
    for pair in directions:
        names = [pattern.format(pair=pair, language=language) for language in languages]
        found = [_copies(release, name) for name in names]
        if all(found):
            for paths in found:
                if len(paths) > 1:
                    raise InputError(f"{' and '.join(map(str, paths))} both match: keep one")
            return [paths[0] for paths in found]
    wanted = (pattern.format(pair=directions[0], language=language) for language in languages)
    raise InputError(f"{release} does not hold both {' and '.join(wanted)}")
