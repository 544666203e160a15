"""The square cells that the sky is cut into, numbered row by row."""

import numpy as np

from harpist.algorithms.flocking.flight.rules import Rules
from harpist.kernels import helper, kernel
from harpist.kernels.words import add_at, at


class Grid:
    """Sorts and selects birds by the cell that they are in."""

    def __init__(self, rules: Rules) -> None:
        self.side = rules.cells
        self._scale = np.float32(self.side / rules.sky)

    def row_sizes(self, birds: np.ndarray) -> np.ndarray:
        """Count the birds in each row of cells."""
        _, edges = self._keys(birds)
        return np.diff(edges[:: self.side])

    def in_rows(self, birds: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
        """Return the birds in the rows that `is_wanted` marks."""
        picked = np.empty_like(birds)
        return picked[: _pick(birds, is_wanted, self._scale, self.side, picked)]

    def by_cell(self, birds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the birds sorted by cell and then by id, and where each cell starts among them."""
        keys, edges = self._keys(birds)
        return birds.take(keys.argsort()), edges

    def _keys(self, birds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each bird's sort key, and where each cell will start once they are sorted."""
        keys, sizes = np.empty(len(birds), np.int64), np.zeros(self.side**2 + 1, np.int64)
        _find_cells(birds, self._scale, self.side, keys, sizes[1:])
        return keys, sizes.cumsum()


@kernel
def _find_cells(
    birds: np.ndarray, scale: np.float32, side: int, keys: np.ndarray, sizes: np.ndarray
) -> None:
    """Write each bird's cell and id to `keys` as one integer, and count each cell's birds."""
    for index, bird in enumerate(birds):
        cell = _cell_along(bird["y"], scale, side) * side + _cell_along(bird["x"], scale, side)
        keys[index] = cell << 32 | bird["id"]
        add_at(sizes, cell, 1)


@kernel
def _pick(
    birds: np.ndarray, is_wanted: np.ndarray, scale: np.float32, side: int, picked: np.ndarray
) -> int:
    """Copy the birds of the wanted rows to `picked`, and return their number."""
    count = 0
    for bird in birds:
        if at(is_wanted, _cell_along(bird["y"], scale, side)):
            picked[count] = bird
            count += 1
    return count


@helper
def _cell_along(place: np.float32, scale: np.float32, side: int) -> int:
    """Return the row or column of cells that a coordinate falls in."""
    return min(int(place * scale), side - 1)
