"""What boosting minimises: the loss, the scale of the target, and where the margins start."""

import math

import numpy as np

from harpist.algorithms.trees.binning.table import BinnedTable
from harpist.algorithms.trees.ensemble import Link
from harpist.algorithms.trees.kernels import gradients
from harpist.learn.decisions import Decision
from harpist.learn.examples import Survey

_KINDS = {
    "squared": gradients.SQUARED,
    "poisson": gradients.POISSON,
    "quantile": gradients.QUANTILE,
}
_LARGEST_STEP = 3.0  # Of a logarithm. A leaf of a rare class has little curvature, and would leap.


class Objective:
    """A decision's loss on a table that has been read. Kernels see numbers scaled to about 1."""

    def __init__(self, survey: Survey, table: BinnedTable, decision: Decision) -> None:
        self._totals, classes = table.weigher.totals, len(decision.target.classes or ())
        self.outputs, self.centre, self.spread = classes if classes > 2 else 1, 0.0, 1.0
        kind = _KINDS.get(decision.loss, gradients.SOFTMAX if classes > 2 else gradients.LOGISTIC)
        (low, high), largest = survey.target_range, 1.0
        targets, weights = table.sample.targets[:, 0], table.sample.weights
        if kind == gradients.POISSON:
            self.spread = float(np.average(targets, weights=weights)) or high
            largest = 4 * high / self.spread
        elif not classes:
            centre = np.average(targets, weights=weights)
            if decision.quantile:
                centre = np.quantile(
                    targets, decision.quantile, weights=weights, method="inverted_cdf"
                )
            self.centre = float(np.clip(centre, low, high))
            self.spread = float((targets - self.centre).std()) or high - low or 1.0
            largest = max(1.0, 4 * (high - low) / self.spread)
        fine = 2.0**31 / (largest * table.weigher.largest)
        self.loss = gradients.Loss(kind, decision.quantile or 0.0, float(largest), float(fine))
        self.largest_step = _LARGEST_STEP if classes or kind == gradients.POISSON else math.inf
        # Turns the kernels' loss into that in the user's units.
        self.loss_unit = self.spread**2 if kind == gradients.SQUARED else self.spread

    def start(self, is_trial: bool) -> np.ndarray:
        """The margins before the first tree. A trial's owe nothing to the held-out classes."""
        if self._totals.shape[1] == 1:
            return np.zeros(1)
        logs = np.log(np.maximum(self._totals[0] + self._totals[1] * (not is_trial), 0.5))
        return logs - logs.mean() if self.outputs > 1 else np.diff(logs)

    def link(self, start: np.ndarray) -> Link:
        """Say how sums of trees that were grown from these margins become outputs."""
        if self.loss.kind == gradients.POISSON:
            return Link((start + math.log(self.spread)).tolist(), kind="logarithm")
        return Link((self.centre + start * self.spread).tolist(), self.spread)
