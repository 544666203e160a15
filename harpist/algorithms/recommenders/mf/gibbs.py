"""Bayesian factorisation by Gibbs sampling (Salakhutdinov and Mnih), with who-rated-what.

A row is its factors and then its bias. Its prior is normal, about a mean that is linear in a short
description of which items the user rated, or of who rated the item. All priors are sampled too,
so there is no penalty to tune. The model is the average of the rows' posterior means.
"""

from typing import NamedTuple

import numpy as np

from harpist import Job, Snapshot, Table
from harpist.algorithms.recommenders.fitted import Rows
from harpist.algorithms.recommenders.pairs import Half, Halves
from harpist.algorithms.recommenders.reading import Scale
from harpist.algorithms.recommenders.solvers import GATHERED, LANES, Problems, draw
from harpist.kernels.memory import aligned_zeros, padded
from harpist.kernels.threads import ThreadPool

FEATURES = 96  # Numbers in the description of who rated what.
_POWER_STEPS = 4
_PRIOR_VARIANCE = 0.02  # Of a factor, on standardised ratings. It counts as much as `size` rows.
_LATER_FIRST = 2  # A draw weighs by this power of its number, so the first ones fade.


class _Side(NamedTuple):
    """This worker's users or items."""

    half: Half
    features: np.ndarray  # The last is 1.
    products: np.ndarray  # Of all workers' features.
    total: int  # Of all workers' rows.
    rows: np.ndarray  # The last draw,
    average: np.ndarray  # and the average so far.


class Gibbs:
    """The chain. `halves` hold the standardised ratings."""

    def __init__(self, job: Job, halves: Halves, rank: int) -> None:
        self._job, self._rank, self._threads = job, rank, ThreadPool(job.threads)
        self._ratings = job.allreduce(len(halves.users.values))
        self.noise, self.strengths = 0.9, [1.0, 1.0]  # The last hold back the features' weights.
        self._sides = []
        for name, half, features in zip(
            Halves._fields, halves, _descriptions(job, halves), strict=True
        ):
            rows, average = aligned_zeros((2, len(half.numbers), padded(rank + 1, LANES)), "f4")
            rows[:, :rank] = job.random(name, job.rank).normal(0, 0.1, (len(rows), rank))
            products, count = job.allreduce((_products(features, features), len(rows)))
            self._sides.append(_Side(half, features, products, count, rows, average))

    def sweep(self, number: int) -> float:
        """Draw everything once. Returns the RMSE of this draw on the standardised ratings."""
        share = (1 + _LATER_FIRST) / (1 + _LATER_FIRST + number)
        for index, side in enumerate(self._sides):
            squares = self._draw_rows(index, side, self._sides[1 - index].rows, share)
        squares = self._job.allreduce(squares)
        precision = self._job.random("noise").gamma(1 + self._ratings / 2, 1 / (1 + squares / 2))
        self.noise = precision**-0.5
        return (squares / max(1, self._ratings)) ** 0.5

    def saved(self, index: int) -> Snapshot:
        """Have checkpoints save the users (0) or the items (1)."""
        side = self._sides[index]

        def restore(table: Table) -> None:
            side.rows[:], side.average[:] = np.hsplit(
                table.rows.reshape(len(side.rows), 2 * side.rows.shape[1]), 2
            )

        return Snapshot(
            lambda: Table.from_rows(side.half.numbers, np.hstack([side.rows, side.average])),
            restore,
        )

    def rows(self, scale: Scale) -> tuple[Rows, Rows]:
        """Return the averaged users and items, in the units of the ratings."""
        users, items = (
            Rows(
                side.half.numbers,
                side.average[:, : self._rank] * np.float32(scale.deviation**0.5),
                side.average[:, self._rank].astype(np.float64) * scale.deviation,
                side.half.counts,
            )
            for side in self._sides
        )
        return users, items

    def _draw_rows(self, index: int, side: _Side, others: np.ndarray, share: float) -> float:
        """Draw one side's prior and then its rows, and return this worker's squared errors."""
        job, half, size, width = self._job, side.half, self._rank + 1, side.rows.shape[1]
        weights, precision = self._draw_prior(index, side)
        precision *= self.noise**2
        means, whole = aligned_zeros(side.rows.shape, np.float32), np.zeros((width, width), "f4")
        means[:, :size] = side.features @ (weights @ precision).astype(np.float32)
        whole[:size, :size] = precision
        job.random("rows", index, job.rank).standard_normal(dtype=np.float32, out=side.rows)
        side.rows[:, size:] = 0
        # The other side's bias leaves the rating, and a 1 takes its place to multiply our own.
        fetched = half.fetch(others)
        values = half.values - np.ascontiguousarray(fetched[:, self._rank]).take(half.places)
        fetched[:, self._rank] = 1
        problems = Problems(half.offsets, half.places, values, fetched)

        def work(_: int, rows: tuple[int, int]) -> float:
            room = aligned_zeros((width + GATHERED, width), np.float32)
            return draw(problems, whole, self.noise, size, *rows, means, side.rows, room)

        squares = sum(self._threads.each(work, half.shares))
        side.average[:] += np.float32(share) * (means - side.average)
        return squares

    def _draw_prior(self, index: int, side: _Side) -> tuple[np.ndarray, np.ndarray]:
        """Draw the features' weights and the rows' precision, from a normal-Wishart posterior."""
        job, size = self._job, self._rank + 1
        rows = side.rows[:, :size]
        sums = job.reduce((_products(side.features, rows), _products(rows, rows)))
        drawn = None
        if sums is not None:
            random, (mixed, own) = job.random("prior", index), sums
            penalties = np.append(np.full(len(mixed) - 1, self.strengths[index]), 1)
            lower = np.linalg.cholesky(side.products + np.diag(penalties))
            whitened = np.linalg.solve(lower, mixed)
            scatter = own - whitened.T @ whitened + size * _PRIOR_VARIANCE * np.eye(size)
            root = np.linalg.solve(
                np.linalg.cholesky(scatter).T, _bartlett(random, size + side.total, size)
            )
            errors = np.linalg.solve(root.T, random.standard_normal((size, len(mixed)))).T
            weights = np.linalg.solve(lower.T, whitened + errors)
            spread = np.square(weights[:-1] @ root).sum()
            strength = random.gamma(1 + weights[:-1].size / 2, 2 / (1 + spread))
            drawn = weights, root @ root.T, strength
        weights, precision, self.strengths[index] = job.broadcast(drawn)
        return weights, precision


def _bartlett(random: np.random.Generator, degrees: int, size: int) -> np.ndarray:
    """Draw a triangle whose product with its transpose is a standard Wishart matrix."""
    diagonal = np.sqrt(random.chisquare(degrees - np.arange(size)))
    return np.tril(random.standard_normal((size, size)), -1) + np.diag(diagonal)


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return left.T @ right, summed in doubles a few thousand rows at a time."""
    pieces = (left[n : n + 4096].T @ right[n : n + 4096] for n in range(0, len(left), 4096))
    return sum(pieces, np.zeros((left.shape[1], right.shape[1])))


def _descriptions(job: Job, halves: Halves) -> list[np.ndarray]:
    """Describe each user and item by the leading singular vectors of who rated what.

    The features end with the logarithm of the row's number of ratings, and a 1.
    """
    matrices = [half.matrix() for half in halves]
    scales = [(1 / np.sqrt(half.counts + 1.0)).astype(np.float32)[:, None] for half in halves]
    found = [
        job.random("features", job.rank).standard_normal((len(s), FEATURES), "f4") for s in scales
    ]
    for side in [0, 1] * _POWER_STEPS:
        others = _orthonormal(job, found[1 - side]) * scales[1 - side] ** 0.5
        found[side] = matrices[side] @ halves[side].fetch(others) * scales[side]
    described = []
    for half, features in zip(halves, found, strict=True):
        features = np.column_stack([features, np.log1p(half.counts)]).astype(np.float32)
        total, count = job.allreduce((features.sum(axis=0, dtype=np.float64), len(features)))
        features -= (total / count).astype(np.float32)
        squares = job.allreduce(np.square(features).sum(axis=0, dtype=np.float64)) / count
        sizes = np.append(np.full(FEATURES, squares[:-1].mean()), squares[-1])
        features /= np.sqrt(sizes + 1e-12).astype(np.float32)
        described.append(np.column_stack([features, np.ones(len(features), np.float32)]))
    return described


def _orthonormal(job: Job, columns: np.ndarray) -> np.ndarray:
    """Make all workers' columns orthonormal. Those that depend on the others become zero."""
    products = job.reduce(_products(columns, columns))
    values, vectors = job.broadcast(np.linalg.eigh(products) if job.rank == 0 else None)
    is_kept = values > 1e-6 * values[-1]
    return columns @ (vectors * is_kept / np.sqrt(np.where(is_kept, values, 1))).astype(np.float32)
