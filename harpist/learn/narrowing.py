"""Holds doubles in half the memory, where float32 loses nothing that matters."""

import numpy as np

from harpist.kernels import kernel

_SAMPLE_ROWS = 64


def narrowed(values: np.ndarray, width: int, tolerance: float = 0) -> np.ndarray | None:
    """Copy a contiguous matrix's first columns as float32, or return None if they do not fit.

    A cell may move by this share of its column's range. So a year always fits, and a timestamp
    or a latitude within one town does not.
    """
    sample = np.ascontiguousarray(values[:: 1 + len(values) // _SAMPLE_ROWS])
    with np.errstate(all="ignore"):
        ranges = (np.fmax.reduce(sample) - np.fmin.reduce(sample))[:width]
        allowed = np.where(np.isfinite(ranges), tolerance * ranges, 0)
    for rows in (sample, values):  # Most that do not fit show it at once.
        _narrow(rows, narrow := np.empty((len(rows), width), np.float32), errors := np.zeros(width))
        if (errors > allowed).any():
            return None
    return narrow


@kernel
def _narrow(values: np.ndarray, narrow: np.ndarray, errors: np.ndarray) -> None:
    """Round the values, and keep each column's largest error."""
    for row in range(len(narrow)):
        for column in range(len(errors)):
            rounded, worst = np.float32(values[row, column]), errors[column]
            error = abs(rounded - values[row, column])
            narrow[row, column], errors[column] = rounded, error if error > worst else worst
