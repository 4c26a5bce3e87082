"""The character beam on a CPU, compiled by Numba.

A step of the speller is a few microseconds of arithmetic, and torch spends more than that on each
of its operators. This is a twin of `CharacterBeam` over a `SpellerStepper`. It is used only for a
model on which a probe shows the two to agree.
"""

import numpy as np

# The kernels' multiplications so far, which `bench` cannot see among torch's operators.
TALLY = np.zeros(1, np.int64)
