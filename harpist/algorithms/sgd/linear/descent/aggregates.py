"""The aggregates of a linear model, in the style of GLADE: two train, and one measures the loss."""

from dataclasses import dataclass

import numpy as np

from harpist.algorithms.sgd.linear.kernels import Chunk, Kernels, Step, penalise


@dataclass(frozen=True)
class Objective:
    """What is minimised: the mean loss, plus l1 |u w| + l2 (u w)^2 / 2 for weight w of unit u."""

    kernels: Kernels
    units: np.ndarray
    l1: float
    l2: float


@dataclass
class Sums:
    """An aggregate's state: its values, the rows that it has seen, and their loss."""

    values: np.ndarray
    rows: int = 0
    loss: float = 0.0


class _Mean:
    """The base of aggregates that add up their states and end with means over all rows."""

    def merge(self, left: Sums, right: Sums) -> Sums:
        """Add two states."""
        return Sums(left.values + right.values, left.rows + right.rows, left.loss + right.loss)

    def terminate(self, sums: Sums) -> Sums:
        """Divide the values and the loss by the number of rows."""
        return Sums(sums.values / max(1, sums.rows), sums.rows, sums.loss / max(1, sums.rows))


class Measurement(_Mean):
    """Measures a model's loss. Its value is the accuracy, or the mean squared error."""

    def __init__(self, objective: Objective, weights: np.ndarray) -> None:
        self._kernels, self._weights = objective.kernels, weights

    def init(self) -> Sums:
        """Start with no rows."""
        return Sums(np.zeros(()))

    def accumulate(self, sums: Sums, chunk: Chunk) -> Sums:
        """Add a chunk's loss and score."""
        loss, score = self._kernels.measure(chunk, self._weights)
        return self.merge(sums, Sums(np.asarray(score), len(chunk.targets), loss))


class Gradient(Measurement):
    """Computes the gradient of the mean loss, as its values."""

    def init(self) -> Sums:
        """Start with a gradient of zeros."""
        return Sums(np.zeros_like(self._weights))

    def accumulate(self, sums: Sums, chunk: Chunk) -> Sums:
        """Add a chunk's gradient and loss."""
        rows = len(chunk.targets)
        loss = self._kernels.descend(chunk, 0, rows, self._weights, sums.values, Step(-1.0, np.inf))
        return Sums(sums.values, sums.rows + rows, sums.loss + loss)


@dataclass
class LocalModel(Sums):
    """One thread's copy of the weights, in `values`, and the penalties that it still lacks."""

    pending_length: float = 0.0  # The summed rates of the steps that still await their penalties.
    pending_rows: int = 0  # The number of those steps.


class Descent:
    """Runs an epoch of SGD on a copy of the weights in each thread, and averages the copies."""

    def __init__(self, objective: Objective, weights: np.ndarray, entries: float) -> None:
        self._objective, self._weights = objective, weights
        # Between two applications of the penalties, so that they cost less than the steps do.
        self._least_penalty_rows = int(8 * weights.shape[1] / entries)

    def init(self) -> LocalModel:
        """Start with a copy of the weights."""
        return LocalModel(self._weights.copy())

    def accumulate(self, copy: LocalModel, work: tuple[Chunk, Step]) -> None:
        """Train on a chunk. Penalties touch every weight, so they are applied only now and then."""
        objective, (chunk, step) = self._objective, work
        pull = step.rate * (objective.l1 + objective.l2) * objective.units.max() ** 2
        stride = int(max(self._least_penalty_rows, 0.01 / max(pull, 1e-12)))
        for first in range(0, len(chunk.targets), stride):
            stop = min(first + stride, len(chunk.targets))
            copy.loss += objective.kernels.descend(
                chunk, first, stop, copy.values, copy.values, step
            )
            copy.pending_length += (stop - first) * step.rate
            copy.pending_rows += stop - first
            if copy.pending_rows >= self._least_penalty_rows:
                self._apply_penalties(copy)
        copy.rows += len(chunk.targets)

    def merge(self, left: LocalModel, right: LocalModel) -> LocalModel:
        """Average two copies, weighted by the rows that each has seen."""
        rows = left.rows + right.rows
        ours, theirs = self._apply_penalties(left).values, self._apply_penalties(right).values
        return LocalModel(
            ours + (theirs - ours) * (right.rows / max(1, rows)), rows, left.loss + right.loss
        )

    def terminate(self, copy: LocalModel) -> Sums:
        """Return the averaged weights and the mean loss."""
        return Sums(self._apply_penalties(copy).values, copy.rows, copy.loss / max(1, copy.rows))

    def _apply_penalties(self, copy: LocalModel) -> LocalModel:
        """Apply the penalties for all steps since they were last applied."""
        objective = self._objective
        penalise(
            copy.values,
            objective.units,
            copy.pending_length * objective.l1,
            copy.pending_length * objective.l2,
        )
        copy.pending_length, copy.pending_rows = 0.0, 0
        return copy
