"""Makes rows of factors, and copies them to and from the table that checkpoints hold."""

import numpy as np

from harpist import Table
from harpist.algorithms.recommenders.mf.kernels import (
    BIAS,
    BIAS_SHARE,
    PENALTY,
    RATE_SHARE,
    TERMS,
    Factors,
)
from harpist.algorithms.recommenders.mf.recipe import Recipe
from harpist.algorithms.recommenders.mf.settings import MfSettings
from harpist.kernels.memory import aligned_zeros, padded

_FEW_RATINGS = 50


def initial(
    random: np.random.Generator,
    counts: np.ndarray,
    prior_count: float,
    settings: MfSettings,
    recipe: Recipe,
    copies: np.ndarray | int = 1,
) -> Factors:
    """Make random factors and zero biases, for rows whose `copies` share `counts` ratings."""
    vectors = aligned_zeros((len(counts), padded(settings.rank, 8)), np.float32)
    random.random(dtype=np.float32, out=vectors)
    vectors -= 0 if settings.non_negative else 0.5
    vectors *= recipe.first_length * ((3 if settings.non_negative else 12) / settings.rank) ** 0.5
    # A few ratings could not undo a long random start.
    vectors *= (counts / (counts + _FEW_RATINGS)).astype(np.float32)[:, None]
    vectors[:, settings.rank :] = vectors[counts == 0] = 0
    terms = aligned_zeros((len(counts), TERMS), np.float32)
    terms[:, PENALTY] = settings.shrinkage / np.maximum(counts, 1)
    terms[:, RATE_SHARE] = (1 + counts / copies / recipe.pace.many_ratings) ** -0.5
    terms[:, BIAS_SHARE] = counts / np.maximum(counts + settings.shrinkage * prior_count, 1)
    return Factors(vectors, terms)


def as_table(parts: list[tuple[np.ndarray, Factors]]) -> Table:
    """Join parts, each row numbers and their factors, into a table of rows of bias and vector."""
    ids = np.sort(np.concatenate([numbers for numbers, _ in parts]))
    ids = ids[np.diff(ids, prepend=-1) > 0]  # An item's copies are equal.
    rows = np.empty((len(ids), 1 + parts[0][1].vectors.shape[1]), np.float32)
    for numbers, factors in parts:
        places = np.searchsorted(ids, numbers)
        rows[places, 0], rows[places, 1:] = factors.terms[:, BIAS], factors.vectors
    return Table.from_rows(ids, rows)


def fill(parts: list[tuple[np.ndarray, Factors]], table: Table) -> None:
    """Copy the biases and vectors of a table from `as_table` back into the parts."""
    for numbers, factors in parts:
        if len(numbers):
            rows = table.rows[np.searchsorted(table.ids, numbers)]
            factors.terms[:, BIAS], factors.vectors[:] = rows[:, 0], rows[:, 1:]
