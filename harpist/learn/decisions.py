"""Turns what a supervised model computes into predictions, and into scores of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import UserError
from harpist.learn.encoder import Target

if TYPE_CHECKING:
    from harpist.learn.metrics import ClassTally, NumberTally

__all__ = ["Decision"]

_SIGNS = np.array([-1.0, 1.0])  # Of the one output, for the first class and for the second.


@dataclass(frozen=True)
class Decision:
    """How a model's outputs become predictions.

    For classes, the outputs are rows x classes of log-probabilities, to which a row may add a
    constant, or for two classes one column of the later class's log-odds. For numbers they are
    rows x targets, in the user's units.

    Attributes:
        target: What is predicted.
        loss: The name of the loss that the model was trained with.
        quantile: The quantile that is predicted, if that is the loss.
        threshold: Of two classes, the positive one is predicted above this probability, or for a
            loss without probabilities, above this output. None predicts the likelier class.
        positive: The number of the positive class.
    """

    target: Target
    loss: str
    quantile: float | None = None
    threshold: float | None = None
    positive: int = 1

    @property
    def has_probabilities(self) -> bool:
        """Whether the outputs tell the classes' probabilities."""
        return self.loss == "logistic"

    def chosen(self, threshold: float | None, positive: str | int | None) -> Decision:
        """Follow `--threshold` and `--positive`, or raise `UserError` if they do not apply.

        Args:
            threshold: The new threshold, or None to keep this one.
            positive: The new positive class, or None to keep this one.

        Returns:
            The decision with those.
        """
        if threshold is None and positive is None:
            return self
        if len(self.target.classes or ()) != 2:
            raise UserError("--threshold and --positive need a target of two classes")
        if threshold is not None and self.has_probabilities and not 0 <= threshold <= 1:
            raise UserError(f"--threshold is a probability, from 0 to 1, and not {threshold}")
        number = (
            self.positive if positive is None else self.target.find(str(positive), "--positive")
        )
        if threshold is None and number != self.positive and self.threshold is not None:
            threshold = 1 - self.threshold if self.has_probabilities else -self.threshold
        return replace(
            self, threshold=self.threshold if threshold is None else threshold, positive=number
        )

    def stored(self) -> dict[str, object]:
        """Give what a model must store to make this again with its target.

        Returns:
            The other fields, by name.
        """
        return {name: value for name, value in vars(self).items() if name != "target"}

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        """Decide for some rows.

        Args:
            outputs: The model's outputs.

        Returns:
            Each row's class or number. With several targets, rows x targets.
        """
        if self.target.classes is None:
            return outputs if outputs.shape[1] > 1 else outputs[:, 0]
        return self.target.labels[self.classes(outputs)]

    def classes(self, outputs: np.ndarray) -> np.ndarray:
        """Choose the classes.

        Args:
            outputs: The model's outputs.

        Returns:
            The number of each row's class.
        """
        from harpist.learn.metrics import decided

        return decided(
            outputs,
            has_probabilities=self.has_probabilities,
            threshold=self.threshold,
            positive=self.positive,
        )

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """Give every class's probability, or raise `UserError` if the loss has none.

        Args:
            outputs: The model's outputs.

        Returns:
            Rows x classes.
        """
        if not self.has_probabilities:
            raise UserError(f"a model of the {self.loss} loss gives no probabilities")
        if outputs.shape[1] == 1:
            odds = np.exp(np.minimum(outputs * _SIGNS, 0))
            return odds / (odds[:, :1] + odds[:, 1:])
        odds = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    def columns(self, outputs: np.ndarray, all_probabilities: bool) -> dict[str, np.ndarray]:
        """Make the columns of `predictions.csv`.

        Args:
            outputs: The model's outputs.
            all_probabilities: Whether each of more than two classes gets its column.

        Returns:
            `prediction`, or one for each target. With probabilities, also that of the predicted
            class, and those of the named classes.
        """
        target = self.target
        if target.classes is None:
            names = [f"prediction_{name}" for name in target.columns]
            return dict(zip(names if len(names) > 1 else ["prediction"], outputs.T, strict=True))
        guesses = self.classes(outputs)
        columns = {"prediction": target.labels[guesses]}
        if self.has_probabilities:
            found = self.probabilities(outputs)
            columns["probability"] = found[np.arange(len(found)), guesses]
            if all_probabilities or len(target.classes) == 2:
                columns |= {f"probability_{c}": found[:, n] for n, c in enumerate(target.classes)}
        return columns

    def tally(self, guess: np.ndarray, with_auc: bool = True) -> ClassTally | NumberTally:
        """Start to score outputs.

        Args:
            guess: For the baseline: training's share of each class, or its mean of each target.
            with_auc: Whether classes are to have their AUC.

        Returns:
            An empty tally.
        """
        from harpist.learn.metrics import ClassTally, NumberTally

        if self.target.classes is None:
            return NumberTally(guess, poisson=self.loss == "poisson", quantile=self.quantile)
        return ClassTally(
            self.target.labels,
            guess,
            has_probabilities=self.has_probabilities,
            threshold=self.threshold,
            positive=self.positive,
            with_auc=with_auc,
        )
