"""Tells a column that varies from one that only seems to, because of rounding."""

import numpy as np

__all__ = ["is_constant"]

# Of a number's size: what is lost by a sum of doubles that is saved with 15 digits, or of float32.
_DOUBLE_NOISE, _SINGLE_NOISE = 1e-14, 2e-7
_LARGEST_TOTAL = 100


def is_constant(means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Find the columns that are constant but for rounding, which scaling would turn into noise.

    The noise of float32 counts only around a whole number up to 100, such as a total of shares.
    Elsewhere so little variation may be real, as in times that are counted in seconds from 1970.

    Args:
        means: Each column's mean.
        deviations: Each column's standard deviation, or NaN if it has too few values for one.

    Returns:
        For each column, whether it is constant or empty.
    """
    wholes = np.round(means)
    is_total = (abs(wholes) <= _LARGEST_TOTAL) & (
        abs(means - wholes) <= _SINGLE_NOISE * abs(wholes)
    )
    return ~(deviations > np.where(is_total, _SINGLE_NOISE, _DOUBLE_NOISE) * abs(means))
