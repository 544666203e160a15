"""How well numbers are predicted."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from harpist.runtime.job.job import Job


@dataclass(frozen=True)
class NumberScores:
    """The scores of all workers' rows. Those that are not defined are NaN.

    Attributes:
        rows: How many rows were scored.
        model: `rmse` and `mae` over all targets together, `r2` as the mean of the targets' own,
            and `poisson_deviance` or `pinball_loss` if it was asked for.
        baseline: The same scores of always predicting the guess.
    """

    rows: int
    model: dict[str, float]
    baseline: dict[str, float]


class NumberTally:
    """Sums the errors of predicted numbers. Each row counts once.

    Args:
        guess: What the baseline always predicts for each target, such as its mean in training.
        poisson: Whether to score the mean Poisson deviance too. Predictions must be positive.
        quantile: The quantile that is predicted, if the pinball loss is to be scored too.
    """

    def __init__(
        self, guess: ArrayLike, *, poisson: bool = False, quantile: float | None = None
    ) -> None:
        self._guess = np.atleast_1d(np.asarray(guess, np.float64))
        self._poisson, self._quantile = poisson, quantile
        self._further = ["poisson_deviance"] * poisson + ["pinball_loss"] * (quantile is not None)
        self._rows = 0
        # The model's and the baseline's, of each kind that `_losses` lists, for each target.
        self._sums = np.zeros((2, 3 + len(self._further), len(self._guess)))

    def add(self, targets: np.ndarray, predictions: np.ndarray) -> None:
        """Count a batch of this worker's rows.

        Args:
            targets: The true values, none missing: one for each row, or rows x targets.
            predictions: The model's values, in the same order and units.
        """
        shape = len(targets), len(self._guess)
        targets = targets.reshape(shape).astype(np.float64, copy=False)
        for sums, values in zip(self._sums, (predictions.reshape(shape), self._guess), strict=True):
            sums += [loss.sum(axis=0) for loss in self._losses(targets, values)]
        self._rows += len(targets)

    def scores(self, job: Job) -> NumberScores:
        """Sum all workers' tallies. Every worker calls this.

        Args:
            job: The job.

        Returns:
            The scores, the same on every worker.
        """
        rows, sums = job.allreduce((self._rows, self._sums))
        model, baseline = sums / (rows or np.nan)
        offsets, squares = baseline[:2]  # Around the guess, so that few digits cancel.
        variances = squares - offsets**2
        variances[variances <= 1e-12 * squares] = np.nan
        return NumberScores(rows, self._named(model, variances), self._named(baseline, variances))

    def _losses(self, targets: np.ndarray, predictions: np.ndarray) -> list[np.ndarray]:
        """Each row's error, its square and its size, and then the further losses."""
        errors = targets - predictions
        found = [errors, errors**2, np.abs(errors)]
        if self._poisson:
            ratios = np.where(targets > 0, targets / np.maximum(predictions, 1e-30), 1)
            found.append(2 * (targets * np.log(ratios) - errors))
        if self._quantile is not None:
            found.append(errors * (self._quantile - (errors < 0)))
        return found

    def _named(self, means: np.ndarray, variances: np.ndarray) -> dict[str, float]:
        """Turn the mean losses into scores."""
        _, squares, sizes, *further = means
        found = {"rmse": squares.mean() ** 0.5, "mae": sizes, "r2": 1 - squares / variances}
        found |= zip(self._further, further, strict=True)
        return {name: float(values.mean()) for name, values in found.items()}
