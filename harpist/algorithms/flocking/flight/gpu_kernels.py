"""A generation in CUDA, with a thread for each bird. `poses` is 4 x birds, in the order of ids."""

from typing import Any

from numba import cuda, float32

from harpist.algorithms.flocking.flight import rules as shared
from harpist.algorithms.flocking.flight.rules import GROUP, SOFTENING

_steered, _sample_offset = (
    cuda.jit(f, device=True) for f in (shared.steered, shared.sample_offset)
)


@cuda.jit
def count_cells(poses: Any, scale: float, side: int, cells: Any, tickets: Any, edges: Any) -> None:
    """Each bird's cell, and a place within it in no fixed order. `edges` must start as zeros."""
    bird = cuda.grid(1)
    if bird < len(cells):
        row = int(poses[1, bird] * float32(scale))
        column = int(poses[0, bird] * float32(scale))
        cells[bird] = min(row, side - 1) * side + min(column, side - 1)
        tickets[bird] = cuda.atomic.add(edges, cells[bird] + 1, 1)


@cuda.jit
def add_earlier(sums: Any, distance: int, into: Any) -> None:
    """One step of a running sum, which doubling distances complete."""
    place = cuda.grid(1)
    if place < len(sums):
        into[place] = sums[place] + (sums[place - distance] if place >= distance else 0)


@cuda.jit
def fill_cells(cells: Any, tickets: Any, edges: Any, unordered: Any) -> None:
    bird = cuda.grid(1)
    if bird < len(cells):
        unordered[edges[cells[bird]] + tickets[bird]] = bird


@cuda.jit
def order_cells(cells: Any, edges: Any, unordered: Any, order: Any) -> None:
    """By id within each cell, as on the CPU, so that the timing of threads decides nothing."""
    place = cuda.grid(1)
    if place < len(cells):
        bird = unordered[place]
        first, earlier = edges[cells[bird]], 0
        for other in range(first, edges[cells[bird] + 1]):
            earlier += unordered[other] < bird
        order[first + earlier] = bird


@cuda.jit
def pair_on_grid(
    poses: Any,
    vectors: Any,
    cells: Any,
    edges: Any,
    order: Any,
    side: int,
    seed: int,
    start: int,
    stop: int,
    rules: Any,
    forces: Any,
) -> None:
    """The forces on the birds from `start` to `stop`.

    Threads side by side take birds side by side.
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
            _feel(
                poses, vectors, bird, order[edges[other + 1] - passed + (place >> 20)], rules, sums
            )
            place, size = place + stride, size + 1
    for rule in range(6):
        forces[rule, bird - start] = sums[rule]


@cuda.jit
def pair_all(poses: Any, vectors: Any, start: int, stop: int, rules: Any, forces: Any) -> None:
    bird, sums = start + cuda.grid(1), cuda.local.array(6, float32)
    if bird < stop:
        for rule in range(6):
            sums[rule] = 0
        for other in range(poses.shape[1]):
            _feel(poses, vectors, bird, other, rules, sums)
        for rule in range(6):
            forces[rule, bird - start] = sums[rule]


@cuda.jit
def update(poses: Any, forces: Any, start: int, stop: int, rules: Any) -> None:
    bird = start + cuda.grid(1)
    if bird < stop:
        pose = poses[0, bird], poses[1, bird], poses[2, bird], poses[3, bird]
        poses[0, bird], poses[1, bird], poses[2, bird], poses[3, bird] = _steered(
            pose, forces[:, bird - start], rules
        )


@cuda.jit(device=True)
def _feel(poses: Any, vectors: Any, bird: int, other: int, rules: Any, sums: Any) -> None:
    sky, zero, one = float32(rules.sky), float32(0), float32(1)
    dx = _wrapped(poses[0, other] - poses[0, bird], sky)
    dy = _wrapped(poses[1, other] - poses[1, bird], sky)
    squares = dx * dx + dy * dy
    if other == bird or squares >= float32(rules.radius) * float32(rules.radius):
        return
    excess = zero
    for dimension in range(vectors.shape[1]):
        excess += vectors[bird, dimension] * vectors[other, dimension]
    excess -= float32(rules.similar)
    if rules.graded:
        liking, shyness = max(excess, zero), max(-excess, zero)
    else:
        liking, shyness = one if excess >= 0 else zero, one
    shyness /= squares + float32(SOFTENING)
    pulls = (
        -shyness * dx,
        -shyness * dy,
        liking * poses[2, other],
        liking * poses[3, other],
        liking * dx,
        liking * dy,
    )
    for rule in range(6):
        sums[rule] += pulls[rule]


@cuda.jit(device=True)
def _wrapped(offset: float, sky: float) -> float:
    half = sky * float32(0.5)
    return offset - sky if offset > half else offset + sky if offset < -half else offset
