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
        """Scale it so that the rows weigh 1 in all, which the column of ones tells."""
        return triangle / (np.linalg.norm(triangle[:, len(self._problem.units) - 1]) or 1)


def solve(job: Job, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Return the shortest of the best weights, and a mask of those that the data leaves open."""
    width = len(problem.units)
    job.require_memory(
        8 * 4 * job.threads * width * (2 * width + _SLAB_ROWS),
        f"an exact solution for {width:,} features",
        "Pass --solver lbfgs.",
    )
    triangle = job.aggregate(_Triangle(problem), read_ahead(problem.batches))
    if job.rank:
        return job.broadcast(None)
    features = np.vstack([triangle[:, :width], np.diag(problem.l2**0.5 * problem.units)])
    is_used = triangle[:, :width].any(axis=0)  # Padding and constant columns are zeros.
    left, sizes, right = np.linalg.svd(features[:, is_used], full_matrices=False)
    is_kept = sizes > _DEPENDENT * sizes[0]
    weights, is_open = np.zeros((problem.schema.outputs, width)), np.zeros(width, bool)
    along = triangle[:, width:].T @ left[: len(triangle), is_kept] / sizes[is_kept]
    weights[:, is_used] = along @ right[is_kept]
    is_open[is_used] = (right[~is_kept] ** 2).sum(axis=0) > 1e-8
    return job.broadcast((weights, is_open))
