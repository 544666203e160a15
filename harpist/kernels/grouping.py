"""A counting sort."""

from typing import Any

import numpy as np

from harpist.kernels.cache import kernel
from harpist.kernels.random import advance, below
from harpist.kernels.words import add_at, at


def grouped(
    records: np.ndarray, keys: np.ndarray, count: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The records by their keys, which are below `count`, and the edges between the groups.

    A seed shuffles each group. Without one, a group keeps its order.
    """
    edges, result = np.zeros(count + 1, np.int64), np.empty_like(records)
    _count(keys, edges[1:])
    np.cumsum(edges, out=edges)
    _place(records, keys, edges, edges.copy(), np.uint64(seed), result)
    return result, edges


@kernel
def _count(keys: np.ndarray, sizes: np.ndarray) -> None:
    for key in keys:
        add_at(sizes, key, 1)


@kernel
def _place(
    records: np.ndarray,
    keys: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    state: Any,
    result: np.ndarray,
) -> None:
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
