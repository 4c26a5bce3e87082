"""The files of a folder, and what their names tell: a format, a language and a split."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from onmt_lmm.text.language_tags import closeness, is_tag, side_of

FORMATS = {
    **{f".{kind}": kind for kind in ("zip", "tmx", "tsv", "csv", "json")},
    **dict.fromkeys((".jsonl", ".ndjson"), "json"),
}
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation"), "dev"),
    "test": "test",
}
_OUR_OUTPUT = re.compile(r"dropped\..*\.tsv|(comparison|training-run)\.json")
_PAIR = re.compile(r"(?<![a-z])([a-z]{2,3}(?:_[a-z]{2,4})?)-([a-z]{2,3}(?:_[a-z]{2,4})?)(?![a-z])")


def files_below(folder: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Every file at any depth, but for hidden ones and what our own commands have written there."""
    for place, folders, names in os.walk(folder):
        here = Path(place)
        ours = [name for name in names if _OUR_OUTPUT.fullmatch(name)]
        if here != folder and (ours or (scratch and here.samefile(scratch))):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files = (here / name for name in sorted({*names} - {*ours}) if not name.startswith("."))
        yield from filter(Path.is_file, files)


def _plain_name(path: Path) -> str:
    return re.sub(r"\.(gz|bz2|xz)$", "", path.name).lower()


def suffix(path: Path) -> str:
    """That of the file's format, under any compression."""
    return Path(_plain_name(path)).suffix


def named_split(name: str, folders: Sequence[str]) -> str | None:
    """Returns `dev` for `valid.en`, or else for a file below a folder named `valid`."""
    words = [*re.findall("[a-z]+", Path(name).name.lower()), *map(str.lower, reversed(folders))]
    return next((_SPLITS[word] for word in words if word in _SPLITS), None)


def _tag_side(tag: str, languages: Sequence[str]) -> int | None:
    """`en-US` is one of the languages, and `en-tr` is both."""
    side = side_of(tag, languages)
    if side is None or closeness(tag, languages[side]) == 3:
        return side
    parts = (side_of(part, languages) for part in re.split("[-_]", tag)[1:])
    return side if is_tag(tag) and 1 - side not in parts else None


def _side_and_stem(path: Path, languages: Sequence[str]) -> tuple[int | None, str]:
    name = _plain_name(path).removesuffix(".txt")
    for start in (0, *(found.end() for found in re.finditer("[-_.]", name))):
        if "." not in name[start:] and (side := _tag_side(name[start:], languages)) is not None:
            before = re.search(r"([a-z]+)[-_]$", name[:start])
            both = before and side_of(before[1], languages) == 1 - side
            return (None, name) if both else (side, name[:start])
    return None, name


def named_side(path: Path, languages: Sequence[str]) -> int | None:
    """Returns 0 or 1 if the name ends in one language, as `a.en` does and `tr-en.txt` does not."""
    return _side_and_stem(path, languages)[0]


def ends_in_language(path: Path, languages: Sequence[str]) -> bool:
    """Whether it does so just as the user wrote it, which `tur.txt` does not for `tr`."""
    name, endings = _plain_name(path).removesuffix(".txt"), tuple(map(str.lower, languages))
    return name.endswith(endings) and named_side(path, languages) is not None


def side_and_partner(path: Path, languages: Sequence[str]) -> tuple[int | None, tuple[str, ...]]:
    """Returns a text's side, and the rest of its path, which its translation has too.

    A folder may be what differs, as in `en/train.txt` and `tr/train.txt`.
    """
    side, stem = _side_and_stem(path, languages)
    sides = [_tag_side(folder, languages) for folder in path.parent.parts]
    if side is None and suffix(path) == ".txt":
        side = next((each for each in reversed(sides) if each is not None), None)
    folders = (folder if each is None else "" for folder, each in zip(path.parent.parts, sides))
    return side, (*folders, stem)


def names_our_pair(path: Path, languages: Sequence[str]) -> bool | None:
    """Whether a pair such as `en-de` in the path is these languages, or None if there is none."""
    pairs = [
        pair
        for pair in _PAIR.findall(str(path).lower())
        if all(map(is_tag, pair)) and any(side_of(tag, languages) is not None for tag in pair)
    ]
    return any({side_of(t, languages) for t in pair} == {0, 1} for pair in pairs) if pairs else None
