"""The loss's second derivatives on a sample of the rows, from which L-BFGS starts each step.

Columns that are correlated, or categories that are rare, then cost few steps more than others.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harpist import Job, Sparse
from harpist.algorithms.sgd.linear.batch.problem import Problem
from harpist.algorithms.sgd.linear.batch.rows import Batch
from harpist.spill import SpillStore, read_ahead

_MOST_CELLS = 1 << 17  # Of all outputs' matrices. A larger model does without.
_MOST_PRODUCTS, _MOST_ROWS = 1 << 28, 1 << 16  # These bound the sample, on all workers together.
_RIDGE = 1e-5  # Well above the rounding of float32.


class Curvature:
    """A random sample of a problem's rows, of which all workers together have `rows`."""

    def __init__(self, job: Job, problem: Problem, rows: int) -> None:
        self._job = job
        self.rows = min(rows, _MOST_ROWS, _MOST_PRODUCTS // _cells(problem))
        self.share, random = self.rows / rows, job.random("curvature", job.rank)
        picks = [
            batch.take(np.flatnonzero(random.random(len(batch.targets)) < self.share))
            for batch in read_ahead(problem.batches)
        ]
        self._batches = [_stacked(picks)] if picks else []
        self._designs = [_design(batch) for batch in self._batches]

    @staticmethod
    def of(job: Job, problem: Problem, rows: int) -> "Curvature | None":
        """Draw the sample from so many rows in all, unless the model is too large."""
        return Curvature(job, problem, rows) if _cells(problem) <= _MOST_CELLS else None

    def on_sample(self, problem: Problem) -> Problem:
        """Return the same problem on the sample alone, with the penalty that fewer rows need."""
        batches = [SpillStore().keep(batch) for batch in self._batches]
        return replace(problem, batches=batches, l2=problem.l2 + 1 / self.rows)

    def inverse(self, problem: Problem, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Make the function that divides a gradient by the curvature, one output at a time."""
        outputs, width = weights.shape
        matrices, total = np.zeros((outputs, width, width)), 0.0
        for batch, design in zip(self._batches, self._designs, strict=True):
            counts = problem.row_weights(batch)
            roots = np.sqrt(problem.bends(batch.margins(weights), batch.targets) * counts[:, None])
            for matrix, root in zip(matrices, roots.T.astype(np.float32), strict=True):
                scaled = design * root[:, None]
                matrix += scaled.T @ scaled
            total += counts.sum()
        matrices, total = self._job.allreduce((matrices, total))
        matrices /= total or 1
        # A feature that the sample lacks may yet be in one row of every so many as it has.
        unseen = (1 - self.share) / self.rows * matrices[:, -1, -1:]
        ridge = _RIDGE * matrices[:, -1, -1:] + 1e-12
        diagonal = np.arange(width)
        matrices[:, diagonal, diagonal] += (problem.l2 + unseen) * problem.units**2 + ridge
        inverses = np.linalg.inv(matrices)

        def divide(gradient: np.ndarray) -> np.ndarray:
            step = (inverses @ gradient[..., None])[..., 0]
            # What is added to all classes alike changes no probability.
            return step - step.mean(axis=0) if problem.schema.is_softmax else step

        return divide


def _cells(problem: Problem) -> int:
    """Count the entries of all outputs' matrices."""
    return problem.schema.outputs * len(problem.units) ** 2


def _stacked(batches: list[Batch]) -> Batch:
    """Join batches into one."""
    dense, sparse, *others = zip(*batches, strict=True)
    stacked = None if sparse[0] is None else Sparse.concatenate([*map(Sparse, sparse)]).values
    return Batch(np.concatenate(dense), stacked, *map(np.concatenate, others))


def _design(batch: Batch) -> np.ndarray:
    """Return the rows with a column for each weight: dense, sparse and the intercept."""
    sparse = [] if batch.sparse is None else [batch.sparse.toarray()]
    return np.hstack([batch.dense, *sparse, np.ones((len(batch.dense), 1))], dtype=np.float32)
