"""The folder of a comparison: its format, its lock, and its record of the steps that are done.

Every path inside it is relative to it, so it can be moved.
"""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_json, to_jsonable_python

from onmt_lmm.errors import InputError, refuse_later_format
from onmt_lmm.report.results import REPORT_FILES
from onmt_lmm.text.files import refuse_overwriting, write_text

FORMAT = 3
WAYS_OUT = "Give -out a new folder, or add -overwrite to discard what no longer fits."
PARADIGMS = "subwords"  # the subfolder in which each run finds the induced affixes
_SUBFOLDERS = ("runs", "scores", "subwords", "data")
_MARKER, _LOCK = "comparison.json", ".lock"
_T = TypeVar("_T")


class _FormatMarker(BaseModel):
    format: int


class _FinishedStep(BaseModel):
    inputs: Any
    value: Any


@dataclass(frozen=True)
class Folder:
    root: Path
    lock: int  # a file descriptor: the folder is busy while any process keeps it open
    format: int  # It stays 2 where the models were trained on the terms of that format.

    def __truediv__(self, name: str) -> Path:
        return self.root / name

    @property
    def has_models(self) -> bool:
        return any(self.root.glob("runs/*/seed*/model_*.pt"))

    def read(self, name: str, schema: type[_T]) -> _T | None:
        """Returns the content of a JSON file, or None if there is no such file."""
        try:
            return TypeAdapter(schema).validate_json((self / name).read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise InputError(f"{self / name} is damaged: {error.errors()[0]['msg']}") from error

    def write(self, name: str, content: object) -> None:
        """Writes a string as it is, and anything else as JSON."""
        text = content if isinstance(content, str) else to_json(content, indent=1).decode() + "\n"
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        write_text(self / name, text)

    def record(self, step: str, inputs: object, value: object = True) -> None:
        self.write(f"{step}.done.json", {"inputs": inputs, "value": value})

    def recall(self, step: str, inputs: object) -> Any:
        """Returns the value that was recorded for these same inputs, or else None."""
        done = self.read(f"{step}.done.json", _FinishedStep)
        return done.value if done and done.inputs == to_jsonable_python(inputs) else None

    def forget(self, step: str) -> None:
        (self / f"{step}.done.json").unlink(missing_ok=True)

    def cached(self, step: str, inputs: object, schema: type[_T], compute: Callable[[], _T]) -> _T:
        """Returns what `compute` gives, and calls it again only when the inputs change."""
        if (value := self.recall(step, inputs)) is None:
            self.record(step, inputs, value := compute())
        return TypeAdapter(schema).validate_python(value)

    def clear(self) -> None:
        for name in _SUBFOLDERS:
            if (self / name).exists():
                shutil.rmtree(self / name)


def refuse_inputs_inside(root: Path, inputs: Iterable[Path]) -> None:
    """Raises if a comparison in `root` could overwrite or delete one of these files."""
    for path in inputs:
        refuse_overwriting(["-", *(root / own for own in (*REPORT_FILES, _MARKER, _LOCK))], [path])
        # A link is lost with the folder that holds it, and with the folder that holds its target.
        parents = {*path.resolve().parents, *(path.parent.resolve() / path.name).parents}
        for own in (root / name for name in _SUBFOLDERS):
            if own.exists() and any(p.exists() and p.samefile(own) for p in parents):
                raise InputError(f"{path} is in {own}, which compare overwrites. Move it out.")


@dataclass(frozen=True)
class Kind:
    """Which command a folder belongs to."""

    command: str
    noun: str
    marker: str  # the file that holds its format
    format: int

    def refuse_other_files(self, root: Path) -> None:
        if not (root / self.marker).exists() and any(root.glob("[!.]*")):
            raise InputError(
                f"{root} holds other files than a {self.noun}'s. Give -out a new folder."
            )


@contextmanager
def locked(root: Path, kind: Kind) -> Iterator[Folder]:
    """Locks a new, empty or earlier folder of that kind for this process and its children."""
    if sys.platform == "win32":
        raise InputError(f"{kind.command} runs on Linux and macOS only. On Windows, use WSL.")
    import fcntl

    root.mkdir(parents=True, exist_ok=True)
    kind.refuse_other_files(root)
    with open(root / _LOCK, "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another onmt_lmm {kind.command} is at work in {root}") from None
        folder = Folder(root, lock.fileno(), kind.format)
        if marker := folder.read(kind.marker, _FormatMarker):
            refuse_later_format(f"the {kind.noun} in {root}", marker.format, kind.format)
        else:
            folder.write(kind.marker, marker := _FormatMarker(format=kind.format))
        yield replace(folder, format=marker.format)


@contextmanager
def open_folder(root: Path) -> Iterator[Folder]:
    """A comparison's, brought up to date."""
    with locked(root, Kind("compare", "comparison", _MARKER, FORMAT)) as folder:
        if folder.format == 1:
            _migrate_format_1(root)
        folder = replace(folder, format=2 if folder.format < 3 and folder.has_models else FORMAT)
        folder.write(_MARKER, _FormatMarker(format=folder.format))
        yield folder


def _migrate_format_1(root: Path) -> None:
    """Keeps the data and the models, and marks each translation and score as still to do.

    Format 1 could cut translations short, and tokenised every language for BLEU as English.
    """
    for record in [*root.glob("scores/*.done.json"), *root.glob("runs/*/seed*/*/*.done.json")]:
        record.unlink()
