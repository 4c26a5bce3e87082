"""Translating as much as there is time for: test sets, and the text of back-translation."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from onmt_lmm.api import Model
from onmt_lmm.log import progress

_FEWEST, _MOST = 100, 2000  # sentences in one call


def warm_up(model: Model, sources: Sequence[str]) -> None:
    """Starts enough sentences for a CPU to compile its search, which can take many seconds."""
    model.translate(sources[: 2 * _FEWEST], max_length=1, quiet=True)


def translate_within(
    model: Model, sources: Sequence[str], seconds: float | None, beam_size: int = 5
) -> Iterator[str]:
    """Translates as many of the first sentences as fit in the time, and at least 100."""
    warm_up(model, sources)
    began, done, size = time.monotonic(), 0, _FEWEST
    with progress(None, "Translating", "sentences", len(sources)) as shown:
        while size > 0 and (some := sources[done : done + size]):
            yield from model.translate(some, beam_size=beam_size, quiet=True)
            done, spent = done + len(some), time.monotonic() - began
            shown.update(len(some))
            size = min(_MOST, 2 * done)
            if seconds is not None:
                size = min(size, int((seconds - spent) / spent * done))
