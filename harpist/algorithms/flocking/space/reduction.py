"""Rows of unit length, and their reduction to a few dimensions."""

import operator
from functools import reduce
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from harpist import Job
from harpist.kernels.threads import ThreadPool
from harpist.learn.svd import axes_of, leading_axes

Matrix: TypeAlias = np.ndarray | csr_array

_OVERSAMPLING, _POWER_ITERATIONS = 16, 4
_FEWEST_ROWS, _MOST_THREADS = 1000, 8  # Each thread fills a product as large as the basis.
_BATCH = 1 << 14  # Rows that are summed at once, which takes a copy in doubles.


def reduced(job: Job, rows: Matrix, dimensions: int) -> np.ndarray:
    """Centre the rows, reduce them by randomised SVD, and scale them to unit length.

    Each product with the rows is a local one and an allreduce. With 0 dimensions, they are only
    scaled.
    """
    count, width = job.allreduce(rows.shape[0]), rows.shape[1]
    sums = np.zeros(width)
    for first in range(0, rows.shape[0], _BATCH):
        sums += rows[first : first + _BATCH].sum(axis=0, dtype=np.float64)
    mean = (job.allreduce(sums) / count).astype(np.float32)

    # BLAS has threads of its own for dense rows.
    pool = ThreadPool(1 if isinstance(rows, np.ndarray) else min(job.threads, _MOST_THREADS))
    parts = pool.runs(lambda run: rows[run], rows.shape[0], _FEWEST_ROWS)

    def projected(basis: np.ndarray) -> np.ndarray:
        return np.concatenate(pool.each(lambda _, part: part @ basis, parts)) - mean @ basis

    def image(basis: np.ndarray) -> np.ndarray:
        centre = mean @ basis
        return reduce(
            operator.iadd, pool.each(lambda _, part: part.T @ (part @ basis - centre), parts)
        )

    if not 0 < dimensions < width:
        job.require_memory(
            9 * rows.shape[0] * width, "keeping every dimension", "Set --dimensions."
        )
        vectors = (rows if isinstance(rows, np.ndarray) else rows.toarray()) - mean * (
            dimensions > 0
        )
    else:
        shape = width, min(width, dimensions + _OVERSAMPLING)
        basis_bytes = (
            (4 * len(parts) + (24 if job.rank == 0 else 8)) * width * shape[1]
        )  # The master's is in doubles.
        job.require_memory(
            max(basis_bytes, 4 * width * shape[1] + 10 * rows.shape[0] * shape[1]),
            f"reducing {width:,} dimensions to {dimensions:,}",
            "Lower --dimensions, or prune the words with --max-words.",
        )
        # Centred rows sum to zero, so the product with their transpose needs no mean.
        basis = leading_axes(
            job,
            lambda basis: job.reduce(image(basis)),
            job.random("embedding").standard_normal(shape, np.float32),
            _POWER_ITERATIONS,
        ).directions
        vectors = projected(basis)
        products = job.allreduce((vectors.T @ vectors).astype(np.float64))
        turn = job.broadcast(axes_of(products).directions[:, :dimensions].astype(np.float32))
        vectors = vectors @ turn
    # A row that equals the mean, as when all documents are the same, gets a fixed direction.
    vectors[np.einsum("ij,ij->i", vectors, vectors) < 1e-10] = np.arange(vectors.shape[1]) == 0
    return np.ascontiguousarray(unit_rows(vectors), np.float32)


def unit_rows(rows: Matrix) -> Matrix:
    """Scale the rows to unit length in place, and return them. A row of zeros is unchanged."""
    if not isinstance(rows, np.ndarray):
        lengths = np.sqrt(
            csr_array((rows.data**2, rows.indices, rows.indptr), rows.shape).sum(axis=1)
        )
        rows.data /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(rows.indptr))
    else:
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        rows /= np.where(lengths > 0, lengths, 1)[:, None]
    return rows


def summed(rows: Matrix, groups: np.ndarray, count: int) -> Matrix:
    """Sum the rows of each of `count` groups. The result is sparse if the rows are."""
    # With wider indices, SciPy would widen those of `rows` too.
    places = groups.astype(np.int32), np.arange(len(groups), dtype=np.int32)
    return csr_array((np.ones(len(groups), np.float32), places), (count, len(groups))) @ rows
