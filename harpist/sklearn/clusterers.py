"""The estimators that group rows or texts."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from harpist.sklearn.base import Data, Estimator, Workers, size_of


class KMeans(ClusterMixin, Estimator):
    """K-means. It gets `labels_`, `cluster_centers_`, `inertia_` and `n_iter_`.

    Args:
        n_clusters: The number of clusters.
        max_iter: The most passes of one start.
        n_init: The number of starts. The default is 10, or fewer for large jobs.
        random_state: The seed. None is 0, so that fits repeat.
        workers: A number of workers, or a `Session`. By default, small data runs in the caller.
        options: Any other options of `harpist kmeans`, by name.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        max_iter: int = 100,
        n_init: int | None = None,
        random_state: Any = None,
        workers: Workers = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_iter = max_iter
        self.n_init = n_init
        self.random_state = random_state
        self.workers = workers
        self.options = options

    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the clusters.

        Args:
            X: A dense or sparse matrix, or texts.
            y: It is ignored.

        Returns:
            The estimator.
        """
        X = self._numbers_or_texts(X, reset=True, ensure_min_samples=self.n_clusters)
        settings = {"clusters": self.n_clusters, "iterations": self.max_iter, "starts": self.n_init}
        settings["scale"] = False
        self._run(
            "kmeans", X, size_of(X), holds="text" if isinstance(X, dict) else "numbers", **settings
        )
        self.labels_, self.cluster_centers_ = (
            self.result_["assignments"]["cluster"],
            self.result_["centres"],
        )
        self.inertia_, self.n_iter_ = (
            self.result_.metrics["inertia"],
            self.result_.metrics["passes"],
        )
        return self

    def predict(self, X: Data) -> np.ndarray:
        """Find the nearest centres.

        Args:
            X: As for `fit`.

        Returns:
            Each row's cluster.
        """
        return self._apply("predict", self._numbers_or_texts(X, reset=False)).astype(np.int64)

    def score(self, X: Data, y: Data = None) -> float:
        """Score the centres, as a search over parameters does.

        Args:
            X: A dense matrix.
            y: It is ignored.

        Returns:
            Minus the sum of the rows' squared distances from their nearest centres.
        """
        X = self._numbers(X, reset=False)
        return -float(np.nansum(np.square(X - self.cluster_centers_[self._apply("predict", X)])))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class Flock(ClusterMixin, Estimator):
    """Flocking, which groups by direction. It gets `labels_`, with -1 for an empty row.

    Args:
        n_clusters: The number of clusters. By default it follows from the data.
        generations: How many steps the birds fly.
        random_state: The seed. None is 0, so that fits repeat.
        workers: A number of workers, or a `Session`. By default, small data runs in the caller.
        options: Any other options of `harpist flock`, by name.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        generations: int = 200,
        random_state: Any = None,
        workers: Workers = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.generations = generations
        self.random_state = random_state
        self.workers = workers
        self.options = options

    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the clusters.

        Args:
            X: Texts, or a dense matrix of vectors.
            y: It is ignored.

        Returns:
            The estimator.
        """
        X = self._numbers_or_texts(X, reset=True, ensure_min_samples=2, ensure_min_features=2)
        self._run("flock", X, size_of(X), clusters=self.n_clusters, generations=self.generations)
        self.labels_ = self.result_["documents"]["cluster"]
        return self

    def predict(self, X: Data) -> np.ndarray:
        """Place new rows.

        Args:
            X: As for `fit`.

        Returns:
            Each row's cluster, or -1.
        """
        return self._apply("predict", self._numbers_or_texts(X, reset=False))
