"""Search on a CPU, compiled by Numba.

A step of the speller is a few microseconds of arithmetic, and torch would spend more than that on
each of its hundred operators. Each kernel has a plain twin in `model/` or `search/`.
"""

from __future__ import annotations

import numpy as np
from torch import nn

# The kernels' multiplications so far, which `bench` cannot see among torch's operators.
TALLY = np.zeros(1, np.int64)


def is_ours(*parts: nn.Module | None) -> bool:
    """The kernels know our own layers, and not what a subclass puts in their place."""
    homes = (
        type(module).__module__ for part in parts if part is not None for module in part.modules()
    )
    return all(home.startswith(("onmt_lmm.", "torch.nn.")) for home in homes)
