"""What is minimised: the weighted mean loss, plus l2 (u w)^2 / 2 for each weight w of unit u."""

from dataclasses import dataclass, replace

import numpy as np

from harpist.algorithms.sgd.linear.batch.logistic import add_logistic
from harpist.algorithms.sgd.linear.batch.rows import Batch
from harpist.algorithms.sgd.linear.schema import LARGEST_EXPONENT, Schema
from harpist.learn.examples import FOLDS
from harpist.spill import Stored

_WIDER = 3


@dataclass(frozen=True)
class Problem:
    """This worker's rows, and how much each counts."""

    schema: Schema
    batches: list[Stored[Batch]]
    units: np.ndarray
    l2: float
    class_weights: np.ndarray | None = None
    folds: tuple[int, ...] | None = None  # If set, only these count.
    rounding: float | None = (
        None  # The width of the quantile loss's corner. Without, it is squared.
    )

    def row_weights(self, batch: Batch) -> np.ndarray:
        """How much each row of a batch counts."""
        weights = batch.weights
        if self.class_weights is not None:
            weights = weights * self.class_weights[batch.targets[:, 0].astype(int)]
        if self.folds is None:
            return weights
        counts = np.zeros(FOLDS + 1)  # The last is for the rows that are held out.
        counts[list(self.folds)] = 1
        return weights * counts[batch.folds]

    @property
    def without_held(self) -> "Problem":
        """The same problem on the rows that are not held out."""
        return replace(self, folds=tuple(range(FOLDS)))

    def losses(self, margins: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's loss, and its slope by each margin. Two classes have a kernel."""
        if self.schema.loss == "poisson":
            means = np.exp(margins := np.minimum(margins, LARGEST_EXPONENT))
            losses = means - targets + targets * (np.log(np.maximum(targets, 1e-300)) - margins)
            return losses[:, 0], means - targets
        if self.rounding:
            over, share = (margins - targets) / self.rounding, self.schema.decision.quantile
            return self.rounding * (np.logaddexp(0, over) - share * over)[:, 0], (
                1 + np.tanh(over / 2)
            ) / 2 - share
        if self.schema.classes is None:
            errors = margins - targets
            return (errors**2).sum(axis=1) / 2, errors
        own = np.arange(len(margins)), targets[:, 0].astype(int)
        slopes = self.schema.decision.probabilities(margins)
        losses = -np.log(np.maximum(slopes[own], 1e-300))
        slopes[own] -= 1
        return losses, slopes

    def bends(self, margins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the second derivative of each row's loss by each margin."""
        if self.schema.loss == "poisson":
            return np.exp(np.minimum(margins, LARGEST_EXPONENT))
        if self.rounding:  # That of a wider corner, so that every row has some.
            width = _WIDER * self.rounding
            return 1 / (4 * width) / (1 + ((margins - targets) / (2 * width)) ** 2)
        if self.schema.classes is None:
            return np.ones_like(margins)
        if self.schema.outputs == 1:
            odds = np.exp(-abs(margins))
            return odds / (1 + odds) ** 2
        shares = self.schema.decision.probabilities(margins)
        return shares * (1 - shares).clip(0)


class Gradient:
    """The aggregate that gives the mean loss and its gradient, without the penalty."""

    def __init__(self, problem: Problem, weights: np.ndarray) -> None:
        self._problem, self._weights = problem, weights

    def init(self) -> np.ndarray:
        """Start with zeros for the rows' weight, their loss and the gradient."""
        return np.zeros(2 + self._weights.size)

    def accumulate(self, sums: np.ndarray, batch: Batch) -> None:
        """Add a batch."""
        counts, width = self._problem.row_weights(batch), batch.dense.shape[1]
        gradient = sums[2:].reshape(self._weights.shape)
        if self._problem.schema.classes and self._problem.schema.outputs == 1:
            loss, slopes = add_logistic(batch, counts, self._weights[0], gradient[0])
        else:
            losses, slopes = self._problem.losses(batch.margins(self._weights), batch.targets)
            loss, slopes = counts @ losses, slopes * counts[:, None]
            gradient[:, :width] += slopes.T.astype(batch.dense.dtype) @ batch.dense
        sums[:2] += counts.sum(), loss
        if batch.sparse is not None:
            gradient[:, width:-1] += (batch.sparse.T @ slopes).T
        gradient[:, -1] += slopes.sum(axis=0)

    def merge(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Add two states."""
        return left + right

    def terminate(self, sums: np.ndarray) -> tuple[float, np.ndarray]:
        """Divide by the rows' weight."""
        means = sums / (sums[0] or 1)
        return float(means[1]), means[2:].reshape(self._weights.shape)
