"""The estimators that learn to predict."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, hstack
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from harpist.io.data.foreign import as_arrow, is_frame
from harpist.runtime.in_memory import TARGET
from harpist.sklearn.base import Data, Estimator, Workers, size_of

_WEIGHT = "(sample weight)"


class _Linear(Estimator):
    """What the two share."""

    l1: float
    l2: float | list[float] | None
    solver: str

    def _features(self, rows: Data, reset: bool) -> Data:
        """Check the rows. A data frame stays as it is, so that its columns keep names and types."""
        if not (is_frame(rows) and hasattr(rows, "columns")):
            return self._numbers_or_texts(rows, reset=reset)
        if not reset:
            check_is_fitted(self)
        rows = rows.reset_index(drop=True) if hasattr(rows, "iloc") else rows
        return validate_data(self, rows, reset=reset, skip_check_array=True)

    def _targets(self, y: Data) -> np.ndarray:
        """Check the targets."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        return column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)

    def _weights(self, weights: Data, targets: np.ndarray) -> np.ndarray | None:
        """Check the rows' weights, if there are any."""
        if weights is None:
            return None
        weights = np.full(len(targets), weights) if np.isscalar(weights) else weights
        weights = check_array(weights, ensure_2d=False, dtype=float, input_name="sample_weight")
        if weights.shape != targets.shape:
            raise ValueError(f"sample_weight has the shape {weights.shape}, not {targets.shape}")
        return weights

    def _train(self, rows: Data, targets: np.ndarray, weights: Data, **options: Any) -> None:
        """Run the job, and set the coefficients."""
        check_consistent_length(rows["text"] if isinstance(rows, dict) else rows, targets)
        options |= {"text_column": "text"} if isinstance(rows, dict) else {}
        options |= {"l1": self.l1, "l2": self.l2, "solver": self.solver, "holdout": 0}
        size, options["detect_roles"] = size_of(rows), is_frame(rows)
        if weights is not None:
            rows, options["weight_column"] = _weighted(rows, weights)
        self._run("linear", (rows, targets), size, **options)
        table, encoder = self.result_["coefficients"], self.result_.model.encoder
        outputs = len(set(table["class"])) if "class" in table.columns else 1
        found = table["coefficient"].reshape(outputs, -1)
        self.intercept_, self.coef_ = found[:, 0], found[:, 1:]
        if len(encoder.layouts) and not encoder.texts.names:  # A column that is left out has 0.
            others = TARGET, self.result_.options["weight_column"]
            names = [name for name in encoder.layouts[-1] if name not in others]
            self.coef_ = np.zeros((outputs, len(names)))
            self.coef_[:, np.isin(names, encoder.numbers.names)] = found[:, 1:]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class LinearClassifier(ClassifierMixin, _Linear):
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

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn the classes.

        Args:
            X: A matrix, texts, or a data frame, whose columns of text are categories.
            y: Each row's class.
            sample_weight: How much each row counts.

        Returns:
            The estimator.
        """
        X, y = self._features(X, reset=True), self._targets(y)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("a classifier needs two classes, but y has 1 class")
        weights, balance = self._weights(sample_weight, y), self.class_weight
        if isinstance(balance, dict):
            weights = compute_sample_weight(balance, y) * (1 if weights is None else weights)
            balance = None
        self._train(X, numbers, weights, loss=self.loss, class_weight=balance)
        return self

    def predict(self, X: Data) -> np.ndarray:
        """Predict.

        Args:
            X: As for `fit`.

        Returns:
            Each row's class.
        """
        numbers = self._apply("predict", self._features(X, reset=False))
        return self.classes_[numbers]

    def decision_function(self, X: Data) -> np.ndarray:
        """Give the margins, by which the classes are chosen.

        Args:
            X: As for `fit`.

        Returns:
            For two classes, each row's margin for the second. Otherwise rows x `classes_`.
        """
        return self._apply("decision_function", self._features(X, reset=False))

    @available_if(lambda self: self.loss == "logistic")
    def predict_proba(self, X: Data) -> np.ndarray:
        """Give every class's probability. It needs the logistic loss.

        Args:
            X: As for `fit`.

        Returns:
            Rows x `classes_`.
        """
        return self._apply("predict_proba", self._features(X, reset=False))


class LinearRegressor(RegressorMixin, _Linear):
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

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn the numbers.

        Args:
            X: A matrix, texts, or a data frame, whose columns of text are categories.
            y: Each row's number.
            sample_weight: How much each row counts.

        Returns:
            The estimator.
        """
        X, y = self._features(X, reset=True), self._targets(y).astype(float)
        self._train(X, y, self._weights(sample_weight, y), loss="squared")
        self.intercept_, self.coef_ = self.intercept_[0], self.coef_[0]
        return self

    def predict(self, X: Data) -> np.ndarray:
        """Predict.

        Args:
            X: As for `fit`.

        Returns:
            Each row's number.
        """
        return self._apply("predict", self._features(X, reset=False))


def _weighted(rows: Data, weights: np.ndarray) -> tuple[Data, str]:
    """Add the weights to the rows as a last column, and name it."""
    if hasattr(rows, "tocsr"):
        return hstack([rows, csr_array(weights[:, None])], "csr"), str(rows.shape[1])
    columns = rows if is_frame(rows) else {f"column_{n}": it for n, it in enumerate(rows.T, 1)}
    return as_arrow(columns).append_column(_WEIGHT, [weights]), _WEIGHT
