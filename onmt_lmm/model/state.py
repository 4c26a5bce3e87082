"""The state that a step of decoding hands to the next, which its caller never looks into."""

from __future__ import annotations

from typing import Any

from torch import Tensor

# A tensor with a row for each hypothesis, or a tuple of states. Any other value, such as a
# dataclass, is shared by all rows.
State = Any


def select_rows(state: State, rows: Tensor | slice) -> State:
    if isinstance(state, Tensor):
        return state[rows] if isinstance(rows, slice) else state.index_select(0, rows)
    if isinstance(state, tuple):
        return getattr(state, "_make", tuple)(select_rows(part, rows) for part in state)
    return state
