"""Solves each user's or item's own least-squares problem, given the other side's factors.

Rows of factors are float32, and padded with zeros to a multiple of LANES.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, int64

from harpist.kernels import helper, kernel
from harpist.kernels.lanes import lane_numbers, lane_sum
from harpist.kernels.simd import load, multiply_add, prefetch, splat, store, where
from harpist.kernels.words import at, put

LANES = 16
GATHERED = 64  # Rows whose outer products are summed together, while they are in the cache.
_AHEAD = 8  # Ratings by which rows are fetched early.


class Problems(NamedTuple):
    """The ratings of some rows, and the factors of what they rated."""

    offsets: np.ndarray
    places: np.ndarray  # For each rating, a row of `others`.
    values: np.ndarray
    others: np.ndarray


@kernel
def improve(
    problems: Problems,
    spectrum: np.ndarray,
    penalties: np.ndarray,
    norms: np.ndarray,
    steps: int,
    first: int,
    stop: int,
    factors: np.ndarray,
    room: np.ndarray,
) -> None:
    """Take steps of preconditioned conjugate gradients on the rows of implicit-feedback ALS.

    A row x solves (S + penalty + sum of w y y') x = sum of (1 + w) y, over its weights w and the
    factors y of what it clicked. S is the diagonal `spectrum`: all the y's outer products, in a
    basis in which their sum is diagonal. `norms` has each y's squared length, and `room` four rows.
    """
    width = factors.shape[1]
    residual, direction, product, scale = room[0], room[1], room[2], room[3]
    trace = float32(1e-30)
    for k in range(width):
        trace += at(spectrum, k)
    for row in range(first, stop):
        x, penalty, weight = factors[row], penalties[row], float32(0)
        start, end = problems.offsets[row], problems.offsets[row + 1]
        for entry in range(start, end):
            weight += at(problems.values, entry) * at(norms, at(problems.places, entry))
        for k in range(0, width, LANES):
            s = load(spectrum, k, LANES)
            store(residual, k, (s + penalty) * load(x, k, LANES))
            # The guess at the diagonal takes this row's y to be like all the others.
            store(
                scale, k, splat(float32(1), LANES) / (s * (float32(1) + weight / trace) + penalty)
            )
            store(direction, k, splat(float32(0), LANES))
        _add_products(problems, start, end, x, float32(1), residual)
        before = float32(1)
        for _ in range(steps):
            size = splat(float32(0), LANES)
            for k in range(0, width, LANES):
                r = load(residual, k, LANES)
                size = multiply_add(r * load(scale, k, LANES), r, size)
            now = lane_sum(size)
            if not now > 1e-20:
                break
            for k in range(0, width, LANES):
                d = load(residual, k, LANES) * load(scale, k, LANES)
                d = multiply_add(load(direction, k, LANES), now / before, d)
                store(direction, k, d)
                store(product, k, (load(spectrum, k, LANES) + penalty) * d)
            _add_products(problems, start, end, direction, float32(0), product)
            length, before = now / _dot(direction, 0, product, 0, 0, width), now
            for k in range(0, width, LANES):
                store(x, k, load(x, k, LANES) - load(direction, k, LANES) * length)
                store(residual, k, load(residual, k, LANES) - load(product, k, LANES) * length)


@helper
def _add_products(
    problems: Problems, start: int, end: int, x: np.ndarray, target: float, total: np.ndarray
) -> None:
    """Add (w y.x - target (1 + w)) y to `total` for each rating, four at a time."""
    others, width, last = problems.others, len(x), end - 1
    for entry in range(start, end, 4):
        for coming in range(entry + _AHEAD, min(entry + _AHEAD + 4, end)):
            for k in range(0, width, LANES):
                prefetch(others, int64(at(problems.places, coming)) * width + k)
        a = int64(at(problems.places, entry)) * width
        b = int64(at(problems.places, min(entry + 1, last))) * width
        c = int64(at(problems.places, min(entry + 2, last))) * width
        d = int64(at(problems.places, min(entry + 3, last))) * width
        sa = sb = sc = sd = splat(float32(0), LANES)
        for k in range(0, width, LANES):
            v = load(x, k, LANES)
            sa = multiply_add(load(others, a + k, LANES), v, sa)
            sb = multiply_add(load(others, b + k, LANES), v, sb)
            sc = multiply_add(load(others, c + k, LANES), v, sc)
            sd = multiply_add(load(others, d + k, LANES), v, sd)
        wa = _pull(problems.values, entry, last, lane_sum(sa), target)
        wb = _pull(problems.values, entry + 1, last, lane_sum(sb), target)
        wc = _pull(problems.values, entry + 2, last, lane_sum(sc), target)
        wd = _pull(problems.values, entry + 3, last, lane_sum(sd), target)
        for k in range(0, width, LANES):
            v = multiply_add(load(others, a + k, LANES), wa, load(total, k, LANES))
            v = multiply_add(load(others, b + k, LANES), wb, v)
            v = multiply_add(load(others, c + k, LANES), wc, v)
            store(total, k, multiply_add(load(others, d + k, LANES), wd, v))


@helper
def _pull(weights: np.ndarray, entry: int, last: int, score: float, target: float) -> float:
    """The multiple of y that a rating adds, or 0 past the row's last rating."""
    weight = at(weights, min(entry, last))
    return weight * (score - target) - target if entry <= last else float32(0)


@helper
def _dot(left: np.ndarray, a: int, right: np.ndarray, b: int, start: int, stop: int) -> float:
    """The product of two rows that start at a and at b, over some whole vectors of them."""
    total = splat(float32(0), LANES)
    for k in range(start, stop, LANES):
        total = multiply_add(load(left, a + k, LANES), load(right, b + k, LANES), total)
    return lane_sum(total)


@kernel
def draw(
    problems: Problems,
    precision: np.ndarray,
    noise: float,
    size: int,
    first: int,
    stop: int,
    means: np.ndarray,
    draws: np.ndarray,
    room: np.ndarray,
) -> float:
    """Draw rows of `size` factors from their normal posteriors, and sum the squared errors.

    `precision` is the prior's, over that of the ratings, and `noise` is the ratings' deviation.
    `means` comes with `precision` times each row's prior mean, and leaves with its posterior mean.
    `draws` comes with standard normal numbers, and leaves with the rows. `room` has
    width + GATHERED rows.
    """
    width, squares = means.shape[1], 0.0
    matrix, gathered = room[:width], room[width:]
    for row in range(first, stop):
        mean, x = means[row], draws[row]
        start, end = problems.offsets[row], problems.offsets[row + 1]
        for k in range(0, width * width, LANES):
            store(matrix, k, load(precision, k, LANES))
        for batch in range(start, end, GATHERED):
            count = min(GATHERED, end - batch)
            for n in range(count):
                place, value = int64(at(problems.places, batch + n)), at(problems.values, batch + n)
                coming = int64(at(problems.places, min(batch + n + _AHEAD, end - 1)))
                for k in range(0, width, LANES):
                    prefetch(problems.others, coming * width + k)
                    y = load(problems.others, place * width + k, LANES)
                    store(gathered, n * width + k, y)
                    store(mean, k, multiply_add(y, value, load(mean, k, LANES)))
            _add_outer_products(gathered, count, size, matrix)
        _factorise(matrix, size)
        _solve(matrix, size, mean, x, float32(noise))
        for entry in range(start, end):
            place = int64(at(problems.places, entry))
            error = at(problems.values, entry) - _dot(
                problems.others, place * width, x, 0, 0, width
            )
            squares += error * error
    return squares


@helper
def _add_outer_products(rows: np.ndarray, count: int, size: int, matrix: np.ndarray) -> None:
    """Add the outer products of some rows to a matrix's upper triangle, in tiles of 4 x LANES."""
    width = matrix.shape[1]
    for i in range(0, size, 4):
        for k in range(i - i % LANES, width, LANES):
            corner = i * width + k
            a, b = load(matrix, corner, LANES), load(matrix, corner + width, LANES)
            c, d = load(matrix, corner + 2 * width, LANES), load(matrix, corner + 3 * width, LANES)
            for start in range(0, count * width, width):
                y = load(rows, start + k, LANES)
                a = multiply_add(y, at(rows, start + i), a)
                b = multiply_add(y, at(rows, start + i + 1), b)
                c = multiply_add(y, at(rows, start + i + 2), c)
                d = multiply_add(y, at(rows, start + i + 3), d)
            store(matrix, corner, a)
            store(matrix, corner + width, b)
            store(matrix, corner + 2 * width, c)
            store(matrix, corner + 3 * width, d)


@helper
def _factorise(matrix: np.ndarray, size: int) -> None:
    """Turn an upper triangle A into U, with U'U = A. What lies below the diagonal is then zero."""
    width = matrix.shape[1]
    for i in range(size):
        left = i - i % LANES
        for k in range(left, width, LANES):
            even, odd = load(matrix, i * width + k, LANES), splat(float32(0), LANES)
            for above in range(0, (i - i % 2) * width, 2 * width):  # Two sums hide the latency.
                even = multiply_add(load(matrix, above + k, LANES), -at(matrix, above + i), even)
                below = above + width
                odd = multiply_add(load(matrix, below + k, LANES), -at(matrix, below + i), odd)
            if i % 2:
                above = (i - 1) * width
                even = multiply_add(load(matrix, above + k, LANES), -at(matrix, above + i), even)
            store(matrix, i * width + k, even + odd)
        scale = float32(1) / np.sqrt(max(at(matrix, i * width + i), float32(1e-12)))
        for k in range(left, width, LANES):
            is_upper = lane_numbers(LANES) >= i - k
            store(
                matrix,
                i * width + k,
                where(is_upper, load(matrix, i * width + k, LANES) * scale, 0),
            )


@helper
def _solve(upper: np.ndarray, size: int, mean: np.ndarray, x: np.ndarray, noise: float) -> None:
    """Turn `mean` from b into the solution of U'U m = b, and `x` from z into m + noise z / U."""
    width = upper.shape[1]
    for i in range(size):
        solved = at(mean, i) / at(upper, i * width + i)
        for k in range(i - i % LANES, width, LANES):
            store(
                mean,
                k,
                multiply_add(load(upper, i * width + k, LANES), -solved, load(mean, k, LANES)),
            )
        put(mean, i, solved)
        put(x, i, solved + noise * at(x, i))
    for i in range(size - 1, -1, -1):
        pivot, left = at(upper, i * width + i), i - i % LANES
        for vector in (mean, x):
            # The product includes this element's own term, which is added back.
            rest = _dot(upper, i * width, vector, 0, left, width) - pivot * at(vector, i)
            put(vector, i, (at(vector, i) - rest) / pivot)
