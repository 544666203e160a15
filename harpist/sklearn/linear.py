"""The linear estimators."""

from typing import Any

import numpy as np

from harpist.sklearn.base import Data, Workers
from harpist.sklearn.supervised import Classifier, Regressor, Supervised


class _Linear(Supervised):
    """What the two share."""

    _plugin = "linear"
    l1: float
    l2: float | list[float] | None
    solver: str

    def _options(self) -> dict[str, Any]:
        loss = getattr(self, "loss", "squared")
        return {"loss": loss, "l1": self.l1, "l2": self.l2, "solver": self.solver, "holdout": 0}

    def _train(self, rows: Data, targets: np.ndarray, weights: Data, **options: Any) -> None:
        """Run the job, and set the coefficients."""
        super()._train(rows, targets, weights, **options)
        table, encoder = self.result_["coefficients"], self.result_.model.encoder
        outputs = len(set(table["class"])) if "class" in table.columns else 1
        found = table["coefficient"].reshape(outputs, -1)
        self.intercept_, self.coef_ = found[:, 0], found[:, 1:]
        if len(encoder.layouts) and not encoder.texts.names:  # A column that is left out has 0.
            self.coef_ = np.zeros((outputs, len(self._columns())))
            self.coef_[:, np.isin(self._columns(), encoder.numbers.names)] = found[:, 1:]
        if not encoder.target.classes:
            self.intercept_, self.coef_ = self.intercept_[0], self.coef_[0]


class LinearClassifier(Classifier, _Linear):
    """Logistic regression or an SVM. It gets `classes_`, `coef_` and `intercept_`.

    Args:
        loss: "logistic" or "hinge".
        l1: The L1 penalty on the scaled coefficients.
        l2: The L2 penalty, or a list to choose from. The default is 1 / rows.
        solver: "auto", "lbfgs" or "sgd".
        class_weight: A weight for each class, or "balanced" to let them all count alike.
        random_state: The seed. None is 0, so that fits repeat.
        workers: A number of workers, or a `Session`. By default, small data runs in the caller.
        options: Any other options of `harpist linear`, by name.
    """

    def __init__(
        self,
        *,
        loss: str = "logistic",
        l1: float = 0.0,
        l2: float | list[float] | None = None,
        solver: str = "auto",
        class_weight: str | dict[Any, float] | None = None,
        random_state: Any = None,
        workers: Workers = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.loss = loss
        self.l1 = l1
        self.l2 = l2
        self.solver = solver
        self.class_weight = class_weight
        self.random_state = random_state
        self.workers = workers
        self.options = options

    def decision_function(self, X: Data) -> np.ndarray:
        """Give the margins, by which the classes are chosen.

        Args:
            X: As for `fit`.

        Returns:
            For two classes, each row's margin for the second. Otherwise rows x `classes_`.
        """
        return self._apply("decision_function", self._features(X, reset=False))


class LinearRegressor(Regressor, _Linear):
    """Least squares. It gets `coef_` and `intercept_`.

    Args:
        l1: The L1 penalty on the scaled coefficients.
        l2: The L2 penalty, or a list to choose from. The default is none if the solver is exact.
        solver: "auto", "exact", "lbfgs" or "sgd".
        random_state: The seed. None is 0, so that fits repeat.
        workers: A number of workers, or a `Session`. By default, small data runs in the caller.
        options: Any other options of `harpist linear`, by name.
    """

    def __init__(
        self,
        *,
        l1: float = 0.0,
        l2: float | list[float] | None = None,
        solver: str = "auto",
        random_state: Any = None,
        workers: Workers = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.l1 = l1
        self.l2 = l2
        self.solver = solver
        self.random_state = random_state
        self.workers = workers
        self.options = options
