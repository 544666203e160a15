"""Random numbers inside kernels, from a 64-bit linear congruential generator.

A kernel takes its state as an argument, and `seeds` draws one from `job.random`. Call `advance`
before each draw, and then turn the new state into a number with `unit` or `below`.
"""

import numpy as np
from numba import float32, int32, int64, uint64

from harpist.kernels.cache import helper
from harpist.kernels.words import multiply_high

__all__ = ["advance", "below", "seeds", "unit"]

RandomState = int | np.uint64  # Inside a kernel it is always a uint64.

MULTIPLIER, INCREMENT = 6364136223846793005, 1442695040888963407  # Knuth's.


def seeds(random: np.random.Generator, *shape: int) -> np.ndarray:
    """Draw starting states for kernels. Call this from Python.

    Args:
        random: The generator to draw from, usually `job.random(...)`.
        *shape: The shape of the result, such as the number of threads.

    Returns:
        An array of uint64 states.
    """
    return random.integers(2**64, size=shape, dtype=np.uint64)


@helper
def advance(state: RandomState) -> int:
    """Step the generator, inside a kernel.

    Args:
        state: The current state, a uint64.

    Returns:
        The next state.
    """
    return state * uint64(MULTIPLIER) + uint64(INCREMENT)


@helper
def unit(state: RandomState) -> float:
    """Turn a state into a uniform number in [0, 1), inside a kernel.

    Args:
        state: A state from `advance`.

    Returns:
        A float32, made from the state's top 24 bits.
    """
    return float32(int32(state >> uint64(40))) * float32(2.0**-24)


@helper
def below(state: RandomState, bound: int) -> int:
    """Turn a state into a uniform whole number, inside a kernel.

    Args:
        state: A state from `advance`.
        bound: The number of possible results.

    Returns:
        A whole number from 0 to `bound` - 1.
    """
    return int64(multiply_high(state, uint64(bound)))
