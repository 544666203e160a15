"""Least squares by QR. Each thread reduces its rows to a triangle, and triangles merge likewise."""

import numpy as np

from harpist import Job
from harpist.algorithms.sgd.linear.batch.problem import Problem
from harpist.algorithms.sgd.linear.batch.rows import Batch
from harpist.spill import read_ahead

_DEPENDENT = 1e-10  # A singular value below this share of the largest counts as zero.
_SLAB_ROWS = 4096


class _Triangle:
    """The aggregate that gives R of the weighted rows of features, a one and the targets."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def init(self) -> np.ndarray:
        """Start with no rows."""
        return np.empty((0, len(self._problem.units) + self._problem.schema.outputs))

    def accumulate(self, triangle: np.ndarray, batch: Batch) -> np.ndarray:
        """Add a batch."""
        roots = np.sqrt(self._problem.row_weights(batch))[:, None]
        if not roots.all():
            batch, roots = batch.take(np.flatnonzero(roots)), roots[roots[:, 0] > 0]
        for rows in (slice(n, n + _SLAB_ROWS) for n in range(0, len(roots), _SLAB_ROWS)):
            sparse = [] if batch.sparse is None else [batch.sparse[rows].toarray()]
            parts = [batch.dense[rows], *sparse, np.ones_like(roots[rows]), batch.targets[rows]]
            triangle = self.merge(triangle, np.hstack(parts) * roots[rows])
        return triangle

    def merge(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Reduce two sets of rows to one triangle."""
        both = np.vstack([left, right])
        return np.asarray(np.linalg.qr(both, "r")) if len(both) else both

    def terminate(self, triangle: np.ndarray) -> np.ndarray:
        """Return the triangle as it is."""
        return triangle


def reduced(job: Job, problem: Problem) -> np.ndarray:
    """Reduce all workers' rows to a triangle. Stacked triangles stand for the rows of both."""
    width = len(problem.units)
    job.require_memory(
        8 * 4 * job.threads * width * (2 * width + _SLAB_ROWS),
        f"an exact solution for {width:,} features",
        "Pass --solver lbfgs.",
    )
    return job.aggregate(_Triangle(problem), read_ahead(problem.batches))


def solve(job: Job, problem: Problem, triangle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the shortest of the best weights, and a mask of those that the data leaves open."""
    if job.rank:
        return job.broadcast(None)
    width = len(problem.units)
    # The rows are to weigh 1 in all, which the column of ones tells.
    triangle = triangle / (np.linalg.norm(triangle[:, width - 1]) or 1)
    features = np.vstack([triangle[:, :width], np.diag(problem.l2**0.5 * problem.units)])
    is_used = triangle[:, :width].any(axis=0)  # Padding and constant columns are zeros.
    left, sizes, right = np.linalg.svd(features[:, is_used], full_matrices=False)
    is_kept = sizes > _DEPENDENT * sizes[0]
    weights, is_open = np.zeros((problem.schema.outputs, width)), np.zeros(width, bool)
    along = triangle[:, width:].T @ left[: len(triangle), is_kept] / sizes[is_kept]
    weights[:, is_used] = along @ right[is_kept]
    is_open[is_used] = (right[~is_kept] ** 2).sum(axis=0) > 1e-8
    return job.broadcast((weights, is_open))
