"""Rows of factors: where they start, and as the table that checkpoints and results hold."""

import numpy as np

from harpist import Table
from harpist.algorithms.sgd.mf.kernels import Factors
from harpist.algorithms.sgd.mf.settings import Settings
from harpist.kernels.memory import aligned_zeros

_FIRST_LENGTH = 0.03  # Of a row of factors.
_BUSY = 200  # Ratings. A row with many more takes shorter steps, as under AdaGrad.


def initial(
    random: np.random.Generator, counts: np.ndarray, doubt: float, width: int, settings: Settings
) -> Factors:
    """`counts` are the rows' numbers of ratings."""
    vectors = aligned_zeros((len(counts), width), np.float32)
    random.random(dtype=np.float32, out=vectors)
    vectors -= 0 if settings.non_negative else 0.5
    vectors *= _FIRST_LENGTH * ((3 if settings.non_negative else 12) / settings.rank) ** 0.5
    vectors[:, settings.rank :] = vectors[counts == 0] = 0
    extras = aligned_zeros((len(counts), 4), np.float32)
    extras[:, 1] = settings.shrinkage / np.maximum(counts, 1)
    extras[:, 2] = (1 + counts / _BUSY) ** -0.5
    extras[:, 3] = counts / np.maximum(counts + settings.shrinkage * doubt, 1)
    return Factors(vectors, extras)


def as_table(parts: list[tuple[np.ndarray, Factors]]) -> Table:
    """From the numbers and the factors of each part. A row is the bias and then the vector."""
    ids = np.sort(np.concatenate([numbers for numbers, _ in parts]))
    rows = np.empty((len(ids), 1 + parts[0][1].vectors.shape[1]), np.float32)
    for numbers, factors in parts:
        places = np.searchsorted(ids, numbers)
        rows[places, 0], rows[places, 1:] = factors.extras[:, 0], factors.vectors
    return Table.from_rows(ids, rows)


def fill(parts: list[tuple[np.ndarray, Factors]], table: Table) -> None:
    for numbers, factors in parts:
        if len(numbers):
            rows = table.rows[np.searchsorted(table.ids, numbers)]
            factors.extras[:, 0], factors.vectors[:] = rows[:, 0], rows[:, 1:]
