"""What the estimators share that learn to predict a column."""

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
from harpist.sklearn.base import Data, Estimator, size_of

_WEIGHT = "(sample weight)"


class Supervised(Estimator):
    """An estimator with a target. A subclass names its plugin, and gives that its options."""

    _plugin: str

    def _options(self) -> dict[str, Any]:
        """Turn the parameters into the plugin's options."""
        raise NotImplementedError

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
        if not weights.any():
            raise ValueError("every sample_weight is zero")
        return weights

    def _train(self, rows: Data, targets: np.ndarray, weights: Data, **options: Any) -> None:
        """Run the job."""
        check_consistent_length(rows["text"] if isinstance(rows, dict) else rows, targets)
        options |= {"text_column": "text"} if isinstance(rows, dict) else {}
        size, options["detect_roles"] = size_of(rows), is_frame(rows)
        if weights is not None:
            rows, options["weight_column"] = _weighted(rows, weights)
        self._run(self._plugin, (rows, targets), size, **options, **self._options())

    def _columns(self) -> list[str]:
        """The job's names for the columns of a dense `X`, with those that it left out."""
        others = TARGET, self.result_.options["weight_column"]
        return [name for name in self.result_.model.encoder.layouts[-1] if name not in others]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class Classifier(ClassifierMixin, Supervised):
    """One whose target is a class."""

    class_weight: str | dict[Any, float] | None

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
        self._train(X, numbers, weights, class_weight=balance)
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

    @available_if(lambda self: getattr(self, "loss", "logistic") == "logistic")
    def predict_proba(self, X: Data) -> np.ndarray:
        """Give every class's probability. It needs the logistic loss.

        Args:
            X: As for `fit`.

        Returns:
            Rows x `classes_`.
        """
        return self._apply("predict_proba", self._features(X, reset=False))


class Regressor(RegressorMixin, Supervised):
    """One whose target is a number."""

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
        self._train(X, y, self._weights(sample_weight, y))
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
