"""The character beam and the composer for a CPU, compiled by Numba.

A step of the speller is a few microseconds of arithmetic, and torch would spend more than that on
each of its hundred operators. Each kernel has a plain twin in `model/` or `search/`.
"""

import numpy as np

# The kernels' multiplications so far, which `bench` cannot see among torch's operators.
TALLY = np.zeros(1, np.int64)
