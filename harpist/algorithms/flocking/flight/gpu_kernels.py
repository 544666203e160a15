"""A generation in CUDA, with a thread for each bird. `poses` is 4 x birds, in the order of ids."""

from __future__ import annotations

from typing import TYPE_CHECKING

from numba import cuda, float32

from harpist.algorithms.flocking.flight import rules as shared
from harpist.algorithms.flocking.flight.rules import GROUP, SOFTENING, Rules

if TYPE_CHECKING:
    from numba.cuda.cudadrv.devicearray import DeviceNDArray

_X, _Y, _HEADING_X, _HEADING_Y = range(4)  # The rows of `poses`.

_steered, _sample_offset = (
    cuda.jit(f, device=True) for f in (shared.steered, shared.sample_offset)
)


@cuda.jit
def count_cells(
    poses: DeviceNDArray,
    scale: float,
    side: int,
    cells: DeviceNDArray,
    arrivals: DeviceNDArray,
    edges: DeviceNDArray,
) -> None:
    """Find each bird's cell and its order of arrival there, and count each cell's birds.

    The count of cell c goes to edges[c + 1], which must start as zero.
    """
    bird = cuda.grid(1)
    if bird < len(cells):
        row = int(poses[_Y, bird] * float32(scale))
        column = int(poses[_X, bird] * float32(scale))
        cells[bird] = min(row, side - 1) * side + min(column, side - 1)
        arrivals[bird] = cuda.atomic.add(edges, cells[bird] + 1, 1)


@cuda.jit
def add_earlier(sums: DeviceNDArray, distance: int, into: DeviceNDArray) -> None:
    """Add to each sum the one `distance` before it. Doubling distances give a prefix sum."""
    place = cuda.grid(1)
    if place < len(sums):
        into[place] = sums[place] + (sums[place - distance] if place >= distance else 0)


@cuda.jit
def fill_cells(
    cells: DeviceNDArray, arrivals: DeviceNDArray, edges: DeviceNDArray, unordered: DeviceNDArray
) -> None:
    """List the birds by cell, in their order of arrival within each."""
    bird = cuda.grid(1)
    if bird < len(cells):
        unordered[edges[cells[bird]] + arrivals[bird]] = bird


@cuda.jit
def order_cells(
    cells: DeviceNDArray, edges: DeviceNDArray, unordered: DeviceNDArray, order: DeviceNDArray
) -> None:
    """Sort each cell's birds by id, as on the CPU, so that thread timing decides nothing."""
    place = cuda.grid(1)
    if place < len(cells):
        bird = unordered[place]
        first, earlier = edges[cells[bird]], 0
        for other in range(first, edges[cells[bird] + 1]):
            earlier += unordered[other] < bird
        order[first + earlier] = bird


@cuda.jit
def pair_on_grid(
    poses: DeviceNDArray,
    vectors: DeviceNDArray,
    cells: DeviceNDArray,
    edges: DeviceNDArray,
    order: DeviceNDArray,
    side: int,
    seed: int,
    start: int,
    stop: int,
    rules: Rules,
    forces: DeviceNDArray,
) -> None:
    """Sum the forces on the birds from `start` to `stop`, from a sample of the nearest cells.

    Consecutive threads take birds that are near each other in the sky.
    """
    position = cuda.grid(1)
    if position >= len(order) or not start <= order[position] < stop:
        return
    bird, sums, reach, total = order[position], cuda.local.array(6, float32), min(3, side), 0
    cell = cells[bird]
    row, column = cell // side + side - 1, cell % side + side - 1
    for near in range(reach * reach):
        other = (row + near // reach) % side * side + (column + near % reach) % side
        total += int(edges[other + 1] - edges[other])
    count, size, passed = min(total, rules.neighbours), 0, 0
    offset = _sample_offset(seed, int(cell), int(position - edges[cell]) // GROUP, total)
    place, stride = (offset << 20) // count * (total > count), (total << 20) // count
    for rule in range(6):
        sums[rule] = 0
    for near in range(reach * reach):
        other = (row + near // reach) % side * side + (column + near % reach) % side
        passed += int(edges[other + 1] - edges[other])
        while size < count and place >> 20 < passed:
            _add_forces(
                poses, vectors, bird, order[edges[other + 1] - passed + (place >> 20)], rules, sums
            )
            place, size = place + stride, size + 1
    for rule in range(6):
        forces[rule, bird - start] = sums[rule]


@cuda.jit
def pair_all(
    poses: DeviceNDArray,
    vectors: DeviceNDArray,
    start: int,
    stop: int,
    rules: Rules,
    forces: DeviceNDArray,
) -> None:
    """Sum the forces on the birds from `start` to `stop`, from every other bird."""
    bird, sums = start + cuda.grid(1), cuda.local.array(6, float32)
    if bird < stop:
        for rule in range(6):
            sums[rule] = 0
        for other in range(poses.shape[1]):
            _add_forces(poses, vectors, bird, other, rules, sums)
        for rule in range(6):
            forces[rule, bird - start] = sums[rule]


@cuda.jit
def update(
    poses: DeviceNDArray, forces: DeviceNDArray, start: int, stop: int, rules: Rules
) -> None:
    """Turn and move the birds from `start` to `stop` by their forces."""
    bird = start + cuda.grid(1)
    if bird < stop:
        pose = poses[_X, bird], poses[_Y, bird], poses[_HEADING_X, bird], poses[_HEADING_Y, bird]
        x, y, heading_x, heading_y = _steered(pose, forces[:, bird - start], rules)
        poses[_X, bird], poses[_Y, bird] = x, y
        poses[_HEADING_X, bird], poses[_HEADING_Y, bird] = heading_x, heading_y


@cuda.jit(device=True)
def _add_forces(
    poses: DeviceNDArray,
    vectors: DeviceNDArray,
    bird: int,
    other: int,
    rules: Rules,
    sums: DeviceNDArray,
) -> None:
    """Add the separation, alignment and cohesion that `other` causes to the bird's `sums`."""
    sky, zero, one = float32(rules.sky), float32(0), float32(1)
    dx = _wrapped(poses[_X, other] - poses[_X, bird], sky)
    dy = _wrapped(poses[_Y, other] - poses[_Y, bird], sky)
    squares = dx * dx + dy * dy
    if other == bird or squares >= float32(rules.radius) * float32(rules.radius):
        return
    excess = zero
    for dimension in range(vectors.shape[1]):
        excess += vectors[bird, dimension] * vectors[other, dimension]
    excess -= float32(rules.similar)
    if rules.graded:
        attraction, repulsion = max(excess, zero), max(-excess, zero)
    else:
        attraction, repulsion = one if excess >= 0 else zero, one
    repulsion /= squares + float32(SOFTENING)
    pulls = (
        -repulsion * dx,
        -repulsion * dy,
        attraction * poses[_HEADING_X, other],
        attraction * poses[_HEADING_Y, other],
        attraction * dx,
        attraction * dy,
    )
    for rule in range(6):
        sums[rule] += pulls[rule]


@cuda.jit(device=True)
def _wrapped(offset: float, sky: float) -> float:
    """Return an offset by the shorter way round the sky."""
    half = sky * float32(0.5)
    return offset - sky if offset > half else offset + sky if offset < -half else offset
