"""Finds each dense row's nearest centre, a group of centres at a time.

Distances are sums of squared differences, which lose no digits as dot products would. A group is
skipped if the triangle inequality rules it out: by its distance from the row's own centre, or by
its distance from the row when that was last computed, less how far its centres have moved since.
"""

from typing import NamedTuple

import numpy as np

from harpist.kernels import helper, kernel
from harpist.kernels.lanes import lane_min, lane_sum
from harpist.kernels.memory import aligned_zeros
from harpist.kernels.simd import Vector, load, multiply_add, splat, store, where
from harpist.kernels.words import at

LANES, GROUP = 16, 32
_SLACK = 1.0002  # Bounds are this much too wide, so that rounding never decides.


class Tiles(NamedTuple):
    """The centres, as the kernel takes them."""

    centres: np.ndarray
    groups: np.ndarray  # groups x columns x GROUP, padded with infinity.
    gaps: np.ndarray  # centres x groups: the distance to the group's nearest other centre.
    drifts: np.ndarray  # The furthest that each group's centres have moved since the last pass.

    @staticmethod
    def of(centres: np.ndarray) -> "Tiles":
        """Arrange the centres, without anything by which to skip a group."""
        count, width = -(-len(centres) // GROUP), centres.shape[1]
        whole = np.full((count * GROUP, width), np.inf, centres.dtype)
        whole[: len(centres)] = centres
        groups = aligned_zeros((count, width, GROUP), whole.dtype)
        groups[:] = whole.reshape(count, GROUP, width).transpose(0, 2, 1)
        return Tiles(
            centres, groups, np.zeros((0, count), whole.dtype), np.zeros(count, whole.dtype)
        )

    def scratch(self) -> np.ndarray:
        """Make room for one row's distance from each centre."""
        return np.empty(len(self.groups) * GROUP, self.centres.dtype)


@kernel
def assign(
    rows: np.ndarray,
    tiles: Tiles,
    labels: np.ndarray,
    bounds: np.ndarray,
    squares: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Update each row's label, which is -1 at first, and write its squared distance.

    `bounds` has a lower bound for each row and group, that leaves out the row's own centre. It
    may have no rows, and so may `tiles.gaps`.
    """
    has_bounds, has_gaps = len(bounds) > 0, len(tiles.gaps) > 0
    for row in range(len(rows)):
        old, reach, best, least = labels[row], np.inf, -1, np.inf
        if old >= 0:
            squares[row] = _square(rows, row, tiles.centres, old)
            reach = squares[row] ** 0.5 * _SLACK
        for group in range(len(tiles.groups)):
            bound = 0.0
            if old >= 0 and has_bounds:
                bound = bounds[row, group] - tiles.drifts[group]
            if old >= 0 and has_gaps:
                bound = max(bound, tiles.gaps[old, group] - reach)
            if bound <= reach:
                nearest = _measure(rows, row, tiles.groups, group, scratch)
                bound = nearest**0.5
                if nearest < least:
                    best, least = group, nearest
            if has_bounds:
                bounds[row, group] = bound
        if best < 0:
            continue
        own = _measure(rows, row, tiles.groups, old // GROUP, scratch) if old >= 0 else np.inf
        if own < least or (own == least and old // GROUP < best):
            best, least = old // GROUP, own
        label = best * GROUP
        while scratch[label] > least:
            label += 1
        if has_bounds:
            if old >= 0:
                bounds[row, old // GROUP] = own**0.5
            scratch[label] = np.inf
            bounds[row, best] = _least(scratch, best * GROUP) ** 0.5
        if label != old:
            labels[row], squares[row] = label, _square(rows, row, tiles.centres, label)


@kernel
def measure_gaps(tiles: Tiles, gaps: np.ndarray, scratch: np.ndarray) -> None:
    """Write each centre's distance from the nearest other centre of each group."""
    for centre in range(len(gaps)):
        for group in range(len(tiles.groups)):
            _measure(tiles.centres, centre, tiles.groups, group, scratch)
            scratch[centre] = np.inf
            gaps[centre, group] = _least(scratch, group * GROUP) ** 0.5


@kernel
def add_rows(rows: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    """Add each row to the sum of its label, unless that is out of range."""
    for row, label in enumerate(labels):
        if 0 <= label < len(sums):
            for column in range(rows.shape[1]):
                sums[label, column] += rows[row, column]


@kernel
def tally(labels: np.ndarray, squares: np.ndarray, sizes: np.ndarray) -> float:
    """Count the rows of each label in `sizes`, and return the sum of their squared distances."""
    total = 0.0
    for row, label in enumerate(labels):
        sizes[label] += 1
        total += squares[row]
    return total


@helper
def _square(rows: np.ndarray, row: int, centres: np.ndarray, centre: int) -> float:
    """Return one row's squared distance from one centre."""
    width, sums = rows.shape[1], splat(rows.dtype.type(0), LANES)
    whole = width // LANES * LANES
    for column in range(0, whole, LANES):
        gap = load(rows, row * width + column, LANES) - load(
            centres, centre * width + column, LANES
        )
        sums = multiply_add(gap, gap, sums)
    total = lane_sum(sums)
    for column in range(whole, width):
        total += (at(rows, row * width + column) - at(centres, centre * width + column)) ** 2
    return total


@helper
def _measure(rows: np.ndarray, row: int, groups: np.ndarray, group: int, into: np.ndarray) -> float:
    """Write a row's squared distances from a group's centres, and return the least."""
    width = rows.shape[1]
    a = b = c = d = splat(rows.dtype.type(0), LANES)  # Four sums, so that none waits for another.
    for column in range(0, width - 1, 2):
        x, y = at(rows, row * width + column), at(rows, row * width + column + 1)
        start = (group * width + column) * GROUP
        a, b = _added(a, x, groups, start), _added(b, x, groups, start + LANES)
        c, d = _added(c, y, groups, start + GROUP), _added(d, y, groups, start + GROUP + LANES)
    if width % 2:
        x, start = at(rows, (row + 1) * width - 1), ((group + 1) * width - 1) * GROUP
        a, b = _added(a, x, groups, start), _added(b, x, groups, start + LANES)
    store(into, group * GROUP, a + c)
    store(into, group * GROUP + LANES, b + d)
    return _least(into, group * GROUP)


@helper
def _added(sums: Vector, x: float, groups: np.ndarray, start: int) -> Vector:
    """Add the squared differences between a number and a vector of coordinates."""
    gap = load(groups, start, LANES) - x
    return multiply_add(gap, gap, sums)


@helper
def _least(scratch: np.ndarray, start: int) -> float:
    """Return the least of a group's values."""
    first, second = load(scratch, start, LANES), load(scratch, start + LANES, LANES)
    return lane_min(where(second < first, second, first))
