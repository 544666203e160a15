"""What a supervised model's stored scores mean, in words."""

import numpy as np

from harpist.learn.report.thresholds import ROWS, Thresholds
from harpist.report import Section, conclusion, joined, percent, rounded
from harpist.runtime.result import Result

_LOSSES = {  # A model is judged by the first of these that it has.
    "pinball_loss": "pinball loss",
    "poisson_deviance": "Poisson deviance",
    "rmse": "RMSE",
    "log_loss": "log loss",
    "loss": "loss",
}
_NEXT_TO_NOTHING, _NEARLY_ALL = 0.02, 0.98  # Shares of the baseline's loss that a model removes.
_TELLING_AUC = 0.6
_OVERFIT = 0.15  # The share of the loss on new rows by which that on training rows may be lower.


class Verdict:
    """How good a supervised model is, by the scores in its result.

    Args:
        result: A result that has what `Scorecard.told` gave.

    Attributes:
        overfits: Whether it does much better on its training rows than on others.
    """

    def __init__(self, result: Result) -> None:
        self._result, metrics = result, result.metrics
        self._scores = {
            part: {
                name.removeprefix(f"{part}_"): value
                for name, value in metrics.items()
                if name.startswith(f"{part}_") and np.isfinite(value)
            }
            for part in (*ROWS, "baseline")
        }
        self._part = next((part for part in ROWS if self._scores[part]), "train")
        self._own, self._baseline = self._scores[self._part], self._scores["baseline"]
        self._loss = next((name for name in _LOSSES if name in self._own), "loss")
        new, seen = (self._scores[part].get(self._loss, np.nan) for part in (self._part, "train"))
        # The share of the baseline's loss that the model removes.
        self._gain = 1 - new / (self._baseline.get(self._loss) or np.nan)
        self.overfits = bool(seen < (1 - _OVERFIT) * new and not self._gain > _NEARLY_ALL)

    def conclusion(self, training: str, advice: str) -> Section:
        """Say how good the model is, whether it overfits, and what to try next.

        Args:
            training: How the training ended, as a clause such as "The training converged".
            advice: A sentence on what to try, for when the scores call for nothing else.

        Returns:
            The section.
        """
        return conclusion(self._quality(), f"{training}{self._fit()}.", self._need() or advice)

    def _quality(self) -> str:
        """Set the model's main score beside the baseline's."""
        own, baseline, loss = self._own, self._baseline, self._loss
        test = self._scores["test"] if self._part == "holdout" else {}
        if "accuracy" in own:
            text = f"the model gives {percent(own['accuracy'])} their right class"
            if "accuracy" in baseline:
                text += f", against {percent(baseline['accuracy'])} for always guessing one class"
            text += f", and its AUC is {own['auc']:.3f}" if "auc" in own else ""
            text += f"; of the test rows, {percent(test['accuracy'])} are right" if test else ""
        elif loss in own:
            text = f"the model's {_LOSSES[loss]} is {rounded(own[loss])}"
            if loss in baseline:
                text += f", against {rounded(baseline[loss])} for the same guess in every row"
            if loss == "rmse" and own.get("r2", 0) > 0:
                text += f", so it explains {percent(own['r2'])} of the variance"
            text += f"; on the test rows it is {rounded(test[loss])}" if loss in test else ""
        else:
            return "The model has no score."
        return f"On the {ROWS[self._part]} rows, {text}."

    def _fit(self) -> str:
        """Go on from a clause about the training, to whether the model overfits."""
        seen, new = (self._scores[part].get(self._loss) for part in ("train", self._part))
        if self._part == "train" or seen is None or new is None:
            return ""
        numbers = f"{_LOSSES[self._loss]} {rounded(seen)} against {rounded(new)}"
        if self.overfits:
            return f", and the model fits its training rows better than new ones ({numbers})"
        return f", and the model does about as well on new rows as on its training rows ({numbers})"

    def _need(self) -> str:
        """Say what the scores themselves call for, or nothing."""
        result = self._result
        if self._part == "train":
            return "Training rows flatter a model, so pass `--holdout 0.2` for a fair score."
        # Weights on the classes spoil the log loss of a model that still ranks the rows well.
        if self._gain < _NEXT_TO_NOTHING and self._own.get("auc", 0) < _TELLING_AUC:
            return (
                "It does hardly better than the guess, or worse, so look for columns that tell "
                "more about the target, or for more rows."
            )
        first = result["importance"][:1] if "importance" in result else {"importance": [0]}
        if self._gain > _NEARLY_ALL and sum(first["importance"]) > _NEARLY_ALL:
            return (
                f"Nearly all of this comes from {joined(first['column'], 1)}, so check that it is "
                "known before the target is; if not, leave it out with `--exclude`."
            )
        return thresholds.advice() if (thresholds := Thresholds.of(result)) else ""
