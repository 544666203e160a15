"""A counting sort."""

import numpy as np

from harpist.kernels.cache import kernel
from harpist.kernels.random import RandomState, advance, below
from harpist.kernels.words import add_at, at

__all__ = ["grouped"]


def grouped(
    records: np.ndarray, keys: np.ndarray, count: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Sort records into groups by small whole-number keys.

    Args:
        records: A one-dimensional array, of any type.
        keys: Each record's group, from 0 to `count` - 1. They are not checked.
        count: The number of groups.
        seed: If not 0, each group is shuffled with it. Otherwise a group keeps its order.

    Returns:
        The sorted records, and `count` + 1 edges: group g lies from edges[g] to edges[g + 1].
    """
    edges, result = np.zeros(count + 1, np.int64), np.empty_like(records)
    _count(keys, edges[1:])
    np.cumsum(edges, out=edges)
    _place(records, keys, edges, edges.copy(), np.uint64(seed), result)
    return result, edges


@kernel
def _count(keys: np.ndarray, sizes: np.ndarray) -> None:
    """Add to `sizes` how often each key occurs."""
    for key in keys:
        add_at(sizes, key, 1)


@kernel
def _place(
    records: np.ndarray,
    keys: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    state: RandomState,
    result: np.ndarray,
) -> None:
    """Copy each record to the end of its group, or to a random place in it if `state` is not 0."""
    shuffles = state != 0
    for index, key in enumerate(keys):
        place = at(ends, key)
        add_at(ends, key, 1)
        if shuffles:
            state = advance(state)
            other = at(starts, key) + below(state, place - at(starts, key) + 1)
            result[place] = result[other]
            place = other
        result[place] = records[index]
