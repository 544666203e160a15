"""Random numbers inside kernels: a 64-bit congruential generator, of which the top bits count.

A kernel takes its state as an argument; `seeds` draws one from `job.random`.
"""

import numpy as np
from numba import float32, int32, int64, uint64

from harpist.kernels.cache import helper
from harpist.kernels.words import multiply_high

MULTIPLIER, INCREMENT = 6364136223846793005, 1442695040888963407  # Knuth's.


def seeds(random: np.random.Generator, *shape: int) -> np.ndarray:
    return random.integers(2**64, size=shape, dtype=np.uint64)


@helper
def advance(state: int) -> int:
    return state * uint64(MULTIPLIER) + uint64(INCREMENT)


@helper
def unit(state: int) -> float:
    """A float32 in [0, 1)."""
    return float32(int32(state >> uint64(40))) * float32(2.0**-24)


@helper
def below(state: int, bound: int) -> int:
    """A whole number in [0, bound)."""
    return int64(multiply_high(state, uint64(bound)))
