"""The estimators that learn to predict."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from harpist.io.data.foreign import as_arrow, is_frame
from harpist.sklearn.base import Data, Estimator, Workers, size_of


class _Linear(Estimator):
    """What the two share."""

    l1: float
    l2: float | list[float] | None
    solver: str

    def _features(self, rows: Data, reset: bool) -> Data:
        """Check the rows. A data frame with text stays as it is."""
        if not (is_frame(rows) and hasattr(rows, "columns") and _has_text(rows)):
            return self._numbers_or_texts(rows, reset=reset)
        if not reset:
            check_is_fitted(self)
        return validate_data(self, rows, reset=reset, skip_check_array=True)

    def _targets(self, y: Data) -> np.ndarray:
        """Check the targets."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        return column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)

    def _train(self, rows: Data, targets: np.ndarray, **options: Any) -> None:
        """Run the job, and set the coefficients."""
        check_consistent_length(rows["text"] if isinstance(rows, dict) else rows, targets)
        options |= {"text_column": "text"} if isinstance(rows, dict) else {}
        options |= {"l1": self.l1, "l2": self.l2, "solver": self.solver}
        self._run("linear", (rows, targets), size_of(rows), **options)
        table = self.result_["coefficients"]
        outputs = len(set(table["class"])) if "class" in table.columns else 1
        weights = table["coefficient"].reshape(outputs, -1)
        self.intercept_, self.coef_ = weights[:, 0], weights[:, 1:]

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
        class_weight: "balanced" lets every class count as much as any other.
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
        class_weight: str | None = None,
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

    def fit(self, X: Data, y: Data) -> Self:
        """Learn the classes.

        Args:
            X: A matrix, texts, or a data frame, whose columns of text are categories.
            y: Each row's class.

        Returns:
            The estimator.
        """
        X, y = self._features(X, reset=True), self._targets(y)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("a classifier needs two classes, but y has 1 class")
        self._train(X, numbers, loss=self.loss, class_weight=self.class_weight)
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

    def fit(self, X: Data, y: Data) -> Self:
        """Learn the numbers.

        Args:
            X: A matrix, texts, or a data frame, whose columns of text are categories.
            y: Each row's number.

        Returns:
            The estimator.
        """
        self._train(self._features(X, reset=True), self._targets(y).astype(float), loss="squared")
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


def _has_text(frame: Data) -> bool:
    """Whether a data frame has a column of text or of categories."""
    return any(
        word in str(kind)
        for kind in as_arrow(frame[:100]).schema.types
        for word in ("string", "dictionary")
    )
