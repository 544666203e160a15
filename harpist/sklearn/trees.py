"""The estimators of boosted trees and of forests."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from harpist.sklearn.base import Workers
from harpist.sklearn.supervised import Classifier, Regressor, Supervised

_OPTIONS = {"n_estimators": "trees", "max_leaf_nodes": "leaves", "min_samples_leaf": "min_rows"}
_NO_OPTIONS = ("class_weight", "random_state", "workers", "options")  # The base passes these on.


class _Trees(Supervised):
    """What the four share."""

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share in the importance, in the order of `X`."""
        check_is_fitted(self)
        table, encoder = self.result_["importance"], self.result_.model.encoder
        shares = dict(zip(map(str, table["column"]), table["importance"], strict=True))
        columns = self._columns() if encoder.layouts else encoder.sources()[0]
        return np.array([shares.get(name, 0.0) for name in columns])

    def _options(self) -> dict[str, Any]:
        given = self.get_params(deep=False)
        named = {_OPTIONS.get(name, name): given[name] for name in given if name not in _NO_OPTIONS}
        return {"loss": "logistic" if isinstance(self, Classifier) else "squared", **named}


class BoostingClassifier(Classifier, _Trees):
    """Boosted trees for classes. What is None follows from the data.

    Args:
        n_estimators: The most rounds of boosting. Held-out rows decide how many are kept.
        max_leaf_nodes: The most leaves of a tree.
        learning_rate: How much of each tree is added.
        min_samples_leaf: The fewest rows in a leaf.
        l2: The penalty on the leaves' values.
        subsample: The share of the rows that each tree sees.
        monotone: Columns that may only raise or lower the outcome, like `["age+", "price-"]`.
        holdout: The share of the rows by which to stop early. With 0, all rounds are kept.
        class_weight: A weight for each class, or "balanced" to let them all count alike.
        random_state: The seed. None is 0, so that fits repeat.
        workers: A number of workers, or a `Session`. By default, small data runs in the caller.
        options: Any other options of `harpist boost`, by name.
    """

    _plugin = "boost"

    def __init__(
        self,
        n_estimators: int | None = None,
        *,
        max_leaf_nodes: int | None = None,
        learning_rate: float | None = None,
        min_samples_leaf: int | None = None,
        l2: float | None = None,
        subsample: float | None = None,
        monotone: list[str] | None = None,
        holdout: float | None = None,
        class_weight: str | dict[Any, float] | None = None,
        random_state: Any = None,
        workers: Workers = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_leaf_nodes = max_leaf_nodes
        self.learning_rate = learning_rate
        self.min_samples_leaf = min_samples_leaf
        self.l2 = l2
        self.subsample = subsample
        self.monotone = monotone
        self.holdout = holdout
        self.class_weight = class_weight
        self.random_state = random_state
        self.workers = workers
        self.options = options


class BoostingRegressor(Regressor, _Trees):
    """Boosted trees for a number. What is None follows from the data.

    Args:
        n_estimators: The most trees. Held-out rows decide how many are kept.
        loss: "squared", "poisson" or "quantile".
        quantile: The quantile that the last of those predicts. None is the median.
        max_leaf_nodes: The most leaves of a tree.
        learning_rate: How much of each tree is added.
        min_samples_leaf: The fewest rows in a leaf.
        l2: The penalty on the leaves' values.
        subsample: The share of the rows that each tree sees.
        monotone: Columns that may only raise or lower the outcome, like `["age+", "price-"]`.
        holdout: The share of the rows by which to stop early. With 0, all trees are kept.
        random_state: The seed. None is 0, so that fits repeat.
        workers: A number of workers, or a `Session`. By default, small data runs in the caller.
        options: Any other options of `harpist boost`, by name.
    """

    _plugin = "boost"

    def __init__(
        self,
        n_estimators: int | None = None,
        *,
        loss: str = "squared",
        quantile: float | None = None,
        max_leaf_nodes: int | None = None,
        learning_rate: float | None = None,
        min_samples_leaf: int | None = None,
        l2: float | None = None,
        subsample: float | None = None,
        monotone: list[str] | None = None,
        holdout: float | None = None,
        random_state: Any = None,
        workers: Workers = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.loss = loss
        self.quantile = quantile
        self.max_leaf_nodes = max_leaf_nodes
        self.learning_rate = learning_rate
        self.min_samples_leaf = min_samples_leaf
        self.l2 = l2
        self.subsample = subsample
        self.monotone = monotone
        self.holdout = holdout
        self.random_state = random_state
        self.workers = workers
        self.options = options


class ForestClassifier(Classifier, _Trees):
    """A random forest for classes. What is None has the command's default.

    Args:
        n_estimators: The number of trees.
        min_samples_leaf: The fewest rows in a leaf.
        class_weight: A weight for each class, or "balanced" to let them all count alike.
        random_state: The seed. None is 0, so that fits repeat.
        workers: A number of workers, or a `Session`. By default, small data runs in the caller.
        options: Any other options of `harpist forest`, by name.
    """

    _plugin = "forest"

    def __init__(
        self,
        n_estimators: int | None = None,
        *,
        min_samples_leaf: int | None = None,
        class_weight: str | dict[Any, float] | None = None,
        random_state: Any = None,
        workers: Workers = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.class_weight = class_weight
        self.random_state = random_state
        self.workers = workers
        self.options = options


class ForestRegressor(Regressor, _Trees):
    """A random forest for a number. What is None has the command's default.

    Args:
        n_estimators: The number of trees.
        min_samples_leaf: The fewest rows in a leaf.
        random_state: The seed. None is 0, so that fits repeat.
        workers: A number of workers, or a `Session`. By default, small data runs in the caller.
        options: Any other options of `harpist forest`, by name.
    """

    _plugin = "forest"

    def __init__(
        self,
        n_estimators: int | None = None,
        *,
        min_samples_leaf: int | None = None,
        random_state: Any = None,
        workers: Workers = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.random_state = random_state
        self.workers = workers
        self.options = options
