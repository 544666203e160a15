"""One step of Weiszfeld's method, on one worker's rows."""

import math

import numpy as np

from harpist.kernels import kernel


@kernel
def add_pulls(rows: np.ndarray, centre: np.ndarray, sums: np.ndarray) -> float:
    """Add each row, over its distance from the centre, to `sums`. Returns the sum of weights."""
    weights = 0.0
    for row in rows:
        squares = 0.0
        for column in range(len(row)):
            squares += (row[column] - centre[column]) ** 2
        weight = 1 / max(math.sqrt(squares), 1e-9)
        weights += weight
        for column in range(len(row)):
            sums[column] += weight * row[column]
    return weights
