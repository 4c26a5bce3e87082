"""Widths at which different systems have about the same number of parameters."""

from __future__ import annotations

from collections.abc import Callable

_MULTIPLE = 8  # suits a bidirectional encoder and four attention heads


def match_width(count: Callable[[int], int], target: int, start: int) -> int:
    """The width whose `count` of parameters comes nearest to `target`.

    A count grows with something between the width and its square. Each guess assumes the square,
    so it falls short rather than build a far larger model, but it moves by one multiple at least.
    """
    counts: dict[int, int] = {}
    width = _MULTIPLE * max(1, round(start / _MULTIPLE))
    while width not in counts:
        found = counts[width] = count(width)
        if len(set(counts.values())) < len(counts):  # the width has no effect
            break
        distance = max(1, int(abs((target / found) ** 0.5 - 1) * width / _MULTIPLE)) * _MULTIPLE
        width = max(_MULTIPLE, width + distance if found < target else width - distance)
    return min(counts, key=lambda width: abs(counts[width] - target))
