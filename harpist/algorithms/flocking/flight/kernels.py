"""A generation on the CPU. Each lane of a vector is one bird of a group."""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, int64

from harpist.algorithms.flocking.flight import rules as shared
from harpist.algorithms.flocking.flight.rules import GROUP, SOFTENING, Rules
from harpist.kernels import helper, kernel
from harpist.kernels.lanes import lane_numbers, transpose
from harpist.kernels.memory import aligned_zeros, padded
from harpist.kernels.simd import bits, load, load_first, multiply_add, splat, store, where
from harpist.kernels.words import at, put

_BATCH = 8  # Neighbours whose cosines are summed side by side.
_steered, _sample_offset = helper(shared.steered), helper(shared.sample_offset)


class Room(NamedTuple):
    """One thread's working space. A row of floats has a lane for each bird of a group."""

    others: np.ndarray  # The positions of the birds to look at.
    cells: np.ndarray  # Where the birds of each of the nearest cells start and stop.
    poses: np.ndarray
    vectors: np.ndarray  # A row a dimension.
    square: np.ndarray  # A part of them before it is turned that way.
    cosines: np.ndarray  # A row a neighbour of the batch.
    forces: np.ndarray

    @staticmethod
    def of(neighbours: int, dimensions: int) -> "Room":
        sizes = 4, padded(dimensions, GROUP), GROUP, _BATCH, 6
        rows = (aligned_zeros((size, GROUP), np.float32) for size in sizes)
        return Room(np.zeros(neighbours + _BATCH, np.int32), np.zeros((9, 2), np.int64), *rows)


@kernel
def fly_all_pairs(
    birds: np.ndarray,
    vectors: np.ndarray,
    start: int,
    stop: int,
    rules: Rules,
    room: Room,
    moved: np.ndarray,
) -> None:
    """Move birds[start:stop] into the same places of `moved`, checking each against all."""
    for first in range(start, stop, GROUP):
        for other in range(len(birds)):
            put(room.others, other, other)
        _fly_group(birds, vectors, first, min(GROUP, stop - first), len(birds), rules, room, moved)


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
    room: Room,
    moved: np.ndarray,
) -> None:
    """Likewise for the cells from `start` to `stop`. Cell c is birds[edges[c] : edges[c + 1]]."""
    reach = min(3, side)
    for cell in range(start, stop):
        total = 0
        for down in range(reach):
            for across in range(reach):
                row, column = (cell // side + down - 1) % side, (cell + across - 1) % side
                other, near = row * side + column, down * reach + across
                room.cells[near, 0], room.cells[near, 1] = at(edges, other), at(edges, other + 1)
                total += at(edges, other + 1) - at(edges, other)
        count = min(total, rules.neighbours)
        for group, first in enumerate(range(at(edges, cell), at(edges, cell + 1), GROUP)):
            # Neighbour n is number (offset + n total) // count of the nine cells, laid end to end.
            place = (_sample_offset(seed, cell, group, total) << 20) // count
            stride = (total << 20) // count
            place, size, passed = place * (total > count), 0, 0
            for near in range(reach * reach):
                begin, end = room.cells[near, 0], room.cells[near, 1]
                passed += end - begin
                while size < count and place >> 20 < passed:
                    put(room.others, size, end - passed + (place >> 20))
                    place, size = place + stride, size + 1
            members = min(GROUP, at(edges, cell + 1) - first)
            _fly_group(birds, vectors, first, members, size, rules, room, moved)


@kernel
def _fly_group(
    birds: np.ndarray,
    vectors: np.ndarray,
    first: int,
    members: int,
    size: int,
    rules: Rules,
    room: Room,
    moved: np.ndarray,
) -> None:
    """Move birds[first : first + members], among the first `size` of `room.others`."""
    _take_group(birds, vectors, first, members, room)
    x, y = load(room.poses, 0, GROUP), load(room.poses, GROUP, GROUP)
    sky, reach, similar = float32(rules.sky), float32(rules.radius) ** 2, float32(rules.similar)

    near = 0
    for other in room.others[:size]:
        dx = _wrapped(birds[other]["x"] - x, sky)
        dy = _wrapped(birds[other]["y"] - y, sky)
        put(room.others, near, other)
        near += bits(dx * dx + dy * dy < reach) != 0

    zero = splat(float32(0), GROUP)
    away_x = away_y = along_x = along_y = toward_x = toward_y = zero
    for batch in range(0, near, _BATCH):
        _cosines(birds, vectors, batch, room)
        for index in range(min(_BATCH, near - batch)):
            other = at(room.others, batch + index)
            bird = birds[other]
            excess = load(room.cosines, index * GROUP, GROUP) - similar
            dx, dy = _wrapped(bird["x"] - x, sky), _wrapped(bird["y"] - y, sky)
            squares = dx * dx + dy * dy
            is_near = (squares < reach) & (lane_numbers(GROUP) != other - first)
            if rules.graded:
                liking = where(excess > 0, excess, 0)
                shyness = where(excess > 0, 0, zero - excess)
            else:
                liking, shyness = where(excess >= 0, zero + 1, 0), zero + 1
            liking = where(is_near, liking, 0)
            shyness = where(is_near, shyness / (squares + SOFTENING), 0)
            away_x, away_y = away_x - shyness * dx, away_y - shyness * dy
            along_x = along_x + liking * bird["heading_x"]
            along_y = along_y + liking * bird["heading_y"]
            toward_x, toward_y = toward_x + liking * dx, toward_y + liking * dy

    for rule, sums in enumerate((away_x, away_y, along_x, along_y, toward_x, toward_y)):
        store(room.forces, rule * GROUP, sums)
    _steer_group(room, rules)
    for lane in range(members):
        old, new = birds[first + lane], moved[first + lane]
        new["x"], new["y"], new["heading_x"], new["heading_y"] = _pose(room, lane)
        new["id"], new["slot"] = old["id"], old["slot"]


@helper
def _take_group(
    birds: np.ndarray, vectors: np.ndarray, first: int, members: int, room: Room
) -> None:
    """Spare lanes repeat the last member."""
    width = vectors.shape[1]
    for lane in range(GROUP):
        bird = birds[first + min(lane, members - 1)]
        for row, value in enumerate((bird["x"], bird["y"], bird["heading_x"], bird["heading_y"])):
            put(room.poses, row * GROUP + lane, value)
    for done in range(0, width, GROUP):
        for lane in range(GROUP):
            start = int64(birds[first + min(lane, members - 1)]["slot"]) * width + done
            store(room.square, lane * GROUP, load_first(vectors, start, width - done, GROUP))
        transpose(room.square, 0, GROUP, room.vectors[done:], GROUP)


@helper
def _steer_group(room: Room, rules: Rules) -> None:
    """A loop of fixed length over rows, which LLVM vectorises."""
    for lane in range(GROUP):
        for row, value in enumerate(_steered(_pose(room, lane), room.forces[:, lane], rules)):
            put(room.poses, row * GROUP + lane, value)


@helper
def _pose(room: Room, lane: int) -> Any:
    return (
        at(room.poses, lane),
        at(room.poses, GROUP + lane),
        at(room.poses, 2 * GROUP + lane),
        at(room.poses, 3 * GROUP + lane),
    )


@helper
def _wrapped(offsets: Any, sky: float) -> Any:
    """The shorter way round."""
    half = sky * float32(0.5)
    return where(offsets > half, offsets - sky, where(offsets < -half, offsets + sky, offsets))


@helper
def _cosines(birds: np.ndarray, vectors: np.ndarray, batch: int, room: Room) -> None:
    """Past the last neighbour, `room.others` holds stale positions, which do no harm."""
    zero, width = splat(float32(0), GROUP), vectors.shape[1]
    left = right = zero, zero, zero, zero
    lefts = _starts(birds, room, batch, width)
    rights = _starts(birds, room, batch + 4, width)
    for dimension in range(width):
        ours = load(room.vectors, dimension * GROUP, GROUP)
        left = _added(left, ours, vectors, lefts, dimension)
        right = _added(right, ours, vectors, rights, dimension)
    for index, sums in enumerate(left + right):
        store(room.cosines, index * GROUP, sums)


@helper
def _starts(birds: np.ndarray, room: Room, first: int, width: int) -> Any:
    return (
        int64(birds[at(room.others, first)]["slot"]) * width,
        int64(birds[at(room.others, first + 1)]["slot"]) * width,
        int64(birds[at(room.others, first + 2)]["slot"]) * width,
        int64(birds[at(room.others, first + 3)]["slot"]) * width,
    )


@helper
def _added(sums: Any, ours: Any, vectors: np.ndarray, starts: Any, dimension: int) -> Any:
    return (
        multiply_add(ours, at(vectors, starts[0] + dimension), sums[0]),
        multiply_add(ours, at(vectors, starts[1] + dimension), sums[1]),
        multiply_add(ours, at(vectors, starts[2] + dimension), sums[2]),
        multiply_add(ours, at(vectors, starts[3] + dimension), sums[3]),
    )
