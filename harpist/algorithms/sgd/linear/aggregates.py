"""GLADE's aggregates: two that train, and one that measures the loss."""

from dataclasses import dataclass

import numpy as np

from harpist.algorithms.sgd.linear.kernels import Chunk, Kernels, Step, penalise


@dataclass(frozen=True)
class Objective:
    """The mean loss, plus l1 |u w| + l2 (u w)^2 / 2 for each weight w with its unit u."""

    kernels: Kernels
    units: np.ndarray
    l1: float
    l2: float


@dataclass
class Sums:
    values: np.ndarray
    rows: int = 0
    loss: float = 0.0


class _Mean:
    """Merges by adding, and terminates with the means over all rows."""

    def merge(self, left: Sums, right: Sums) -> Sums:
        return Sums(left.values + right.values, left.rows + right.rows, left.loss + right.loss)

    def terminate(self, sums: Sums) -> Sums:
        return Sums(sums.values / max(1, sums.rows), sums.rows, sums.loss / max(1, sums.rows))


class Measurement(_Mean):
    """Its value is the share of right classes, or the mean squared error."""

    def __init__(self, objective: Objective, weights: np.ndarray) -> None:
        self._kernels, self._weights = objective.kernels, weights

    def init(self) -> Sums:
        return Sums(np.zeros(()))

    def accumulate(self, sums: Sums, chunk: Chunk) -> Sums:
        loss, score = self._kernels.measure(chunk, self._weights)
        return self.merge(sums, Sums(np.asarray(score), len(chunk.targets), loss))


class Gradient(Measurement):
    """Its values are the gradient of the mean loss."""

    def init(self) -> Sums:
        return Sums(np.zeros_like(self._weights))

    def accumulate(self, sums: Sums, chunk: Chunk) -> Sums:
        rows = len(chunk.targets)
        loss = self._kernels.descend(chunk, 0, rows, self._weights, sums.values, Step(-1.0, np.inf))
        return Sums(sums.values, sums.rows + rows, sums.loss + loss)


@dataclass
class Copy(Sums):
    owed: float = 0.0  # The length of the steps that the penalties have not yet been applied for.
    unpenalised: int = 0  # And their number.


class Descent:
    """Each thread trains a copy of the weights. Their average is weighted by the rows seen."""

    def __init__(self, objective: Objective, weights: np.ndarray, entries: float) -> None:
        self._objective, self._weights = objective, weights
        self._affordable = int(8 * weights.shape[1] / entries)  # Rows between penalties, at least.

    def init(self) -> Copy:
        return Copy(self._weights.copy())

    def accumulate(self, copy: Copy, work: tuple[Chunk, Step]) -> None:
        """The penalties touch every weight, so they wait until they amount to something."""
        objective, (chunk, step) = self._objective, work
        pull = step.rate * (objective.l1 + objective.l2) * objective.units.max() ** 2
        stride = int(max(self._affordable, 0.01 / max(pull, 1e-12)))
        for first in range(0, len(chunk.targets), stride):
            stop = min(first + stride, len(chunk.targets))
            copy.loss += objective.kernels.descend(
                chunk, first, stop, copy.values, copy.values, step
            )
            copy.owed += (stop - first) * step.rate
            copy.unpenalised += stop - first
            if copy.unpenalised >= self._affordable:
                self._settle(copy)
        copy.rows += len(chunk.targets)

    def merge(self, left: Copy, right: Copy) -> Copy:
        rows = left.rows + right.rows
        ours, theirs = self._settle(left).values, self._settle(right).values
        return Copy(
            ours + (theirs - ours) * (right.rows / max(1, rows)), rows, left.loss + right.loss
        )

    def terminate(self, copy: Copy) -> Sums:
        return Sums(self._settle(copy).values, copy.rows, copy.loss / max(1, copy.rows))

    def _settle(self, copy: Copy) -> Copy:
        objective = self._objective
        penalise(copy.values, objective.units, copy.owed * objective.l1, copy.owed * objective.l2)
        copy.owed, copy.unpenalised = 0.0, 0
        return copy
