"""When the penalty on continuous features sets in."""

from typing import NamedTuple

# It waits for this share of the run, up to this many steps, and then ramps for as long.
_RAMP_SHARE, _LONGEST_RAMP = 0.075, 2000


class PenaltySchedule(NamedTuple):
    start: int
    ramp: int


def penalty_schedule(steps: int, warm_up: int) -> PenaltySchedule:
    """For a run of that many steps, or with 0 for one whose length is not known."""
    if not steps:
        return PenaltySchedule(warm_up + _LONGEST_RAMP, _LONGEST_RAMP)
    wait = min(_LONGEST_RAMP, round(_RAMP_SHARE * steps))
    return PenaltySchedule(min(warm_up, steps // 2) + wait, wait)
