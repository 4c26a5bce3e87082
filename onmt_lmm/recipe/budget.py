"""The time that a run has, and what all its calls have spent of it."""

from __future__ import annotations

import time

from onmt_lmm.compare.folder import Folder

_FILE = "seconds-spent.json"


class Budget:
    def __init__(self, folder: Folder, minutes: float | None, began: float, resumed: bool) -> None:
        """`began` is the `time.monotonic()` at which this call began."""
        self._folder, self._origin = folder, began
        self.seconds = minutes and 60 * minutes
        if resumed and (spent := folder.read(_FILE, float)) is not None:
            # A call that was killed outright has spent the time up to its last checkpoint.
            saved = [path.stat().st_mtime for path in folder.root.glob("**/model_step_*.pt")]
            self._origin -= spent + max(0, max(saved, default=0) - (folder / _FILE).stat().st_mtime)

    @property
    def spent(self) -> float:
        return time.monotonic() - self._origin

    def until(self, share: float) -> float | None:
        """The seconds until this share of the budget is spent, or None if there is no budget."""
        return share * self.seconds - self.spent if self.seconds else None

    def pretend(self, seconds: float) -> None:
        """Spends time on work that a dry run leaves out."""
        self._origin -= seconds

    def save(self) -> None:
        self._folder.write(_FILE, self.spent)
