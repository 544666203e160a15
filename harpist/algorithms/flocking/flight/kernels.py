"""A generation on the CPU. Each lane of a vector is one bird of a group."""

from typing import NamedTuple

import numpy as np
from numba import float32, int64

from harpist.algorithms.flocking.flight import rules as shared
from harpist.algorithms.flocking.flight.rules import GROUP, SOFTENING, Pose, Rules
from harpist.kernels import helper, kernel
from harpist.kernels.lanes import lane_numbers, transpose
from harpist.kernels.memory import aligned_zeros, padded
from harpist.kernels.simd import Vector, bits, load, load_first, multiply_add, splat, store, where
from harpist.kernels.words import at, put

_START, _STOP = 0, 1  # The columns of `Scratch.cells`.
_BATCH = 8  # Neighbours whose cosines are summed side by side.
_steered, _sample_offset = helper(shared.steered), helper(shared.sample_offset)

# Four neighbours at a time: their running dot products, and where their vectors start.
_Sums = tuple[Vector, Vector, Vector, Vector]
_Starts = tuple[int, int, int, int]


class Scratch(NamedTuple):
    """One thread's scratch space. A row of floats has a lane for each bird of a group."""

    others: np.ndarray  # The indices of the birds to look at.
    cells: np.ndarray  # Where the birds of each of the nearest cells start and stop.
    poses: np.ndarray  # A row for each field of a pose.
    vectors: np.ndarray  # The group's vectors, with a row for each dimension.
    square: np.ndarray  # Some of their dimensions, before they are transposed.
    cosines: np.ndarray  # A row for each neighbour of the batch.
    forces: np.ndarray  # Rows of x and y for separation, alignment and cohesion.

    @staticmethod
    def of(neighbours: int, dimensions: int) -> "Scratch":
        """Allocate it for at most so many neighbours, with vectors of so many dimensions."""
        sizes = 4, padded(dimensions, GROUP), GROUP, _BATCH, 6
        rows = (aligned_zeros((size, GROUP), np.float32) for size in sizes)
        return Scratch(np.zeros(neighbours + _BATCH, np.int32), np.zeros((9, 2), np.int64), *rows)


@kernel
def fly_all_pairs(
    birds: np.ndarray,
    vectors: np.ndarray,
    start: int,
    stop: int,
    rules: Rules,
    scratch: Scratch,
    moved: np.ndarray,
) -> None:
    """Move birds[start:stop] into the same places of `moved`, checking each against all."""
    for first in range(start, stop, GROUP):
        for other in range(len(birds)):
            put(scratch.others, other, other)
        _fly_group(
            birds, vectors, first, min(GROUP, stop - first), len(birds), rules, scratch, moved
        )


@kernel
def fly_cells(
    birds: np.ndarray,
    vectors: np.ndarray,
    edges: np.ndarray,
    side: int,
    start: int,
    stop: int,
    seed: int,
    rules: Rules,
    scratch: Scratch,
    moved: np.ndarray,
) -> None:
    """Move the birds of the cells from `start` to `stop` into the same places of `moved`.

    Cell c is birds[edges[c] : edges[c + 1]]. Each group of its birds is checked against a sample of
    the nine nearest cells.
    """
    reach = min(3, side)
    for cell in range(start, stop):
        total = 0
        for down in range(reach):
            for across in range(reach):
                row, column = (cell // side + down - 1) % side, (cell + across - 1) % side
                other, near = row * side + column, down * reach + across
                scratch.cells[near, _START], scratch.cells[near, _STOP] = (
                    at(edges, other),
                    at(edges, other + 1),
                )
                total += at(edges, other + 1) - at(edges, other)
        count = min(total, rules.neighbours)
        for group, first in enumerate(range(at(edges, cell), at(edges, cell + 1), GROUP)):
            # Neighbour n is number (offset + n total) // count of the nine cells, laid end to end.
            place = (_sample_offset(seed, cell, group, total) << 20) // count
            stride = (total << 20) // count
            place, size, passed = place * (total > count), 0, 0
            for near in range(reach * reach):
                begin, end = scratch.cells[near, _START], scratch.cells[near, _STOP]
                passed += end - begin
                while size < count and place >> 20 < passed:
                    put(scratch.others, size, end - passed + (place >> 20))
                    place, size = place + stride, size + 1
            members = min(GROUP, at(edges, cell + 1) - first)
            _fly_group(birds, vectors, first, members, size, rules, scratch, moved)


@kernel
def _fly_group(
    birds: np.ndarray,
    vectors: np.ndarray,
    first: int,
    members: int,
    size: int,
    rules: Rules,
    scratch: Scratch,
    moved: np.ndarray,
) -> None:
    """Move birds[first : first + members] by the forces from the first `size` of the others."""
    _load_group(birds, vectors, first, members, scratch)
    x, y = load(scratch.poses, 0, GROUP), load(scratch.poses, GROUP, GROUP)
    sky, reach, similar = float32(rules.sky), float32(rules.radius) ** 2, float32(rules.similar)

    near = 0
    for other in scratch.others[:size]:
        dx = _wrapped(birds[other]["x"] - x, sky)
        dy = _wrapped(birds[other]["y"] - y, sky)
        put(scratch.others, near, other)
        near += bits(dx * dx + dy * dy < reach) != 0

    zero = splat(float32(0), GROUP)
    away_x = away_y = along_x = along_y = toward_x = toward_y = zero
    for batch in range(0, near, _BATCH):
        _cosines(birds, vectors, batch, scratch)
        for index in range(min(_BATCH, near - batch)):
            other = at(scratch.others, batch + index)
            bird = birds[other]
            excess = load(scratch.cosines, index * GROUP, GROUP) - similar
            dx, dy = _wrapped(bird["x"] - x, sky), _wrapped(bird["y"] - y, sky)
            squares = dx * dx + dy * dy
            is_near = (squares < reach) & (lane_numbers(GROUP) != other - first)
            if rules.graded:
                attraction = where(excess > 0, excess, 0)
                repulsion = where(excess > 0, 0, zero - excess)
            else:
                attraction, repulsion = where(excess >= 0, zero + 1, 0), zero + 1
            attraction = where(is_near, attraction, 0)
            repulsion = where(is_near, repulsion / (squares + SOFTENING), 0)
            away_x, away_y = away_x - repulsion * dx, away_y - repulsion * dy
            along_x = along_x + attraction * bird["heading_x"]
            along_y = along_y + attraction * bird["heading_y"]
            toward_x, toward_y = toward_x + attraction * dx, toward_y + attraction * dy

    for rule, sums in enumerate((away_x, away_y, along_x, along_y, toward_x, toward_y)):
        store(scratch.forces, rule * GROUP, sums)
    _steer_group(scratch, rules)
    for lane in range(members):
        old, new = birds[first + lane], moved[first + lane]
        new["x"], new["y"], new["heading_x"], new["heading_y"] = _pose(scratch, lane)
        new["id"], new["slot"] = old["id"], old["slot"]


@helper
def _load_group(
    birds: np.ndarray, vectors: np.ndarray, first: int, members: int, scratch: Scratch
) -> None:
    """Copy a group's poses and vectors into lanes. Spare lanes repeat the last member."""
    width = vectors.shape[1]
    for lane in range(GROUP):
        bird = birds[first + min(lane, members - 1)]
        for row, value in enumerate((bird["x"], bird["y"], bird["heading_x"], bird["heading_y"])):
            put(scratch.poses, row * GROUP + lane, value)
    for done in range(0, width, GROUP):
        for lane in range(GROUP):
            start = int64(birds[first + min(lane, members - 1)]["slot"]) * width + done
            store(scratch.square, lane * GROUP, load_first(vectors, start, width - done, GROUP))
        transpose(scratch.square, 0, GROUP, scratch.vectors[done:], GROUP)


@helper
def _steer_group(scratch: Scratch, rules: Rules) -> None:
    """Replace the group's poses by their next ones. LLVM vectorises this fixed-length loop."""
    for lane in range(GROUP):
        for row, value in enumerate(_steered(_pose(scratch, lane), scratch.forces[:, lane], rules)):
            put(scratch.poses, row * GROUP + lane, value)


@helper
def _pose(scratch: Scratch, lane: int) -> Pose:
    """Return the pose of the bird in this lane."""
    return (
        at(scratch.poses, lane),
        at(scratch.poses, GROUP + lane),
        at(scratch.poses, 2 * GROUP + lane),
        at(scratch.poses, 3 * GROUP + lane),
    )


@helper
def _wrapped(offsets: Vector, sky: float) -> Vector:
    """Return offsets by the shorter way round the sky."""
    half = sky * float32(0.5)
    return where(offsets > half, offsets - sky, where(offsets < -half, offsets + sky, offsets))


@helper
def _cosines(birds: np.ndarray, vectors: np.ndarray, batch: int, scratch: Scratch) -> None:
    """Compute the cosines between the group and a batch of its neighbours.

    Past the last neighbour, `scratch.others` holds stale indices, which do no harm.
    """
    zero, width = splat(float32(0), GROUP), vectors.shape[1]
    left = right = zero, zero, zero, zero
    lefts = _starts(birds, scratch, batch, width)
    rights = _starts(birds, scratch, batch + 4, width)
    for dimension in range(width):
        ours = load(scratch.vectors, dimension * GROUP, GROUP)
        left = _added(left, ours, vectors, lefts, dimension)
        right = _added(right, ours, vectors, rights, dimension)
    for index, sums in enumerate(left + right):
        store(scratch.cosines, index * GROUP, sums)


@helper
def _starts(birds: np.ndarray, scratch: Scratch, first: int, width: int) -> _Starts:
    """Find where the vectors of four neighbours start in the flat array of vectors."""
    return (
        int64(birds[at(scratch.others, first)]["slot"]) * width,
        int64(birds[at(scratch.others, first + 1)]["slot"]) * width,
        int64(birds[at(scratch.others, first + 2)]["slot"]) * width,
        int64(birds[at(scratch.others, first + 3)]["slot"]) * width,
    )


@helper
def _added(
    sums: _Sums, ours: Vector, vectors: np.ndarray, starts: _Starts, dimension: int
) -> _Sums:
    """Add one dimension's products to the dot products with four neighbours."""
    return (
        multiply_add(ours, at(vectors, starts[0] + dimension), sums[0]),
        multiply_add(ours, at(vectors, starts[1] + dimension), sums[1]),
        multiply_add(ours, at(vectors, starts[2] + dimension), sums[2]),
        multiply_add(ours, at(vectors, starts[3] + dimension), sums[3]),
    )
