"""The folder of a comparison: its version, its lock, and its record of what is done.

Every path inside it is relative to it, so it can be moved.
"""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from onmt_lmm.compare.migration import migrate
from onmt_lmm.errors import InputError, refuse_later_format
from onmt_lmm.text.files import refuse_overwriting, write_text

FORMAT = 2
WAYS_OUT = "Give -out a new folder, or add -overwrite to discard what no longer fits."
_WORK = ("runs", "scores", "subwords", "data")  # the subfolders that new data empties
_REPORT = ("results.json", "report.html", "tables.md", "tables.tex")
_MARKER = "comparison.json"
_LOCK = ".lock"


@dataclass(frozen=True)
class Folder:
    root: Path
    lock: int  # a descriptor: the folder is busy while any process keeps it open

    def __truediv__(self, name: str) -> Path:
        return self.root / name

    def read(self, name: str) -> Any:
        """The content of a JSON file, or None where there is no such file."""
        path = self / name
        try:
            return json.loads(path.read_bytes()) if path.exists() else None
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}") from error

    def write(self, name: str, content: object) -> None:
        self._write_text(name, json.dumps(content, indent=1, ensure_ascii=False) + "\n")

    def write_config(self, name: str, options: Mapping[str, object]) -> None:
        text = yaml.safe_dump(dict(options), sort_keys=False)
        self._write_text(name, "# Paths are relative to the comparison's folder.\n" + text)

    def record(self, name: str, inputs: object, value: object = True) -> None:
        """Notes that the step called `name`, given `inputs`, has come to `value`."""
        self.write(f"{name}.done.json", {"inputs": inputs, "value": value})

    def recall(self, name: str, inputs: object) -> Any:
        """What the step came to with these same inputs, or None if it is still to do."""
        done = self.read(f"{name}.done.json")
        return done["value"] if done and done["inputs"] == json.loads(json.dumps(inputs)) else None

    def once(self, name: str, inputs: object, compute: Callable[[], object]) -> Any:
        """What `compute` gives, as JSON holds it. It is called again only for other inputs."""
        if self.recall(name, inputs) is None:
            self.record(name, inputs, compute())
        return self.recall(name, inputs)

    def forget(self, name: str) -> None:
        (self / f"{name}.done.json").unlink(missing_ok=True)

    def clear(self) -> None:
        for name in _WORK:
            if (self / name).exists():
                shutil.rmtree(self / name)

    def _write_text(self, name: str, text: str) -> None:
        (self / name).parent.mkdir(parents=True, exist_ok=True)
        write_text(self / name, text)


def refuse_inputs_inside(root: Path, inputs: Iterable[Path]) -> None:
    """Raises if a comparison in `root` could overwrite or delete one of these files."""
    for path in inputs:
        refuse_overwriting([root / name for name in (*_REPORT, _MARKER, _LOCK)], [path])
        parents = {*path.resolve().parents, *(path.parent.resolve() / path.name).parents}
        for own in (root / name for name in _WORK):
            if own.exists() and any(p.exists() and p.samefile(own) for p in parents):
                raise InputError(f"{path} is in {own}, which compare overwrites. Move it out.")


@contextmanager
def open_folder(root: Path) -> Iterator[Folder]:
    """Takes a new, empty or earlier comparison's folder for this process and its children."""
    if sys.platform == "win32":
        raise InputError("comparisons run on Linux and macOS only. On Windows, use WSL.")
    import fcntl

    root.mkdir(parents=True, exist_ok=True)
    if not (root / _MARKER).exists() and any(root.glob("[!.]*")):
        raise InputError(f"{root} holds other files than a comparison's. Give -out a new folder.")
    with open(root / _LOCK, "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another onmt_lmm compare is at work in {root}") from None
        folder = Folder(root, lock.fileno())
        marker = folder.read(_MARKER)
        if marker is not None:
            refuse_later_format(f"the comparison in {root}", marker["format"], FORMAT)
            if marker["format"] == 1:
                migrate(root)
        folder.write(_MARKER, {"format": FORMAT})
        yield folder
