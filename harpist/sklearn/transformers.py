"""The estimators that give each row new features."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_non_negative

from harpist.sklearn.base import Data, Estimator, Workers, size_of


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Principal components. It gets `components_`, `explained_variance_`, its ratio, and `mean_`.

    Args:
        n_components: How many to keep. The default is 10, or all if there are fewer.
        scale: Whether to divide each column by its standard deviation first.
        workers: A number of workers, or a `Session`. By default, small data runs in the caller.
        options: Any other options of `harpist pca`, by name.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        scale: bool = False,
        workers: Workers = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.workers = workers
        self.options = options

    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the components.

        Args:
            X: A dense or sparse matrix.
            y: It is ignored.

        Returns:
            The estimator.
        """
        X = self._numbers(X, reset=True, ensure_min_samples=2)
        self._run("pca", X, size_of(X), components=self.n_components, scale=self.scale)
        self.components_, self.mean_ = self.result_["components"], self.result_["columns"]["mean"]
        self.explained_variance_ = self.result_["variances"]["variance"]
        self.explained_variance_ratio_ = self.result_["variances"]["share"]
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Data) -> np.ndarray:
        """Project rows onto the components.

        Args:
            X: As for `fit`.

        Returns:
            Rows x components.
        """
        return self._apply("transform", self._numbers(X, reset=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


class LDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Topics. It gets `components_`, which are topics x words, and `vocabulary_`, a list.

    Args:
        n_components: The number of topics.
        max_iter: The sweeps over all tokens.
        random_state: The seed. None is 0, so that fits repeat.
        workers: A number of workers, or a `Session`. By default, small data runs in the caller.
        options: Any other options of `harpist lda`, by name.
    """

    def __init__(
        self,
        n_components: int = 20,
        *,
        max_iter: int = 500,
        random_state: Any = None,
        workers: Workers = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.random_state = random_state
        self.workers = workers
        self.options = options

    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the topics.

        Args:
            X: Texts, or a matrix of counts. Fractions are rounded up, with a warning.
            y: It is ignored.

        Returns:
            The estimator.
        """
        X = self._documents(X, reset=True)
        size = size_of(X) * (
            1 if isinstance(X, dict) else 25
        )  # A count stands for more than a cell.
        self._run("lda", X, size, topics=self.n_components, iterations=self.max_iter)
        self.components_ = self.result_["topic_word"].toarray() + self.result_.metrics["beta"]
        self.vocabulary_, self.n_iter_ = self.result_["vocabulary"], self.max_iter
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Data) -> np.ndarray:
        """Infer the topics of documents.

        Args:
            X: As for `fit`.

        Returns:
            Documents x topics.
        """
        return self._apply("transform", self._documents(X, reset=False))

    def _documents(self, rows: Data, reset: bool) -> Data:
        """Check texts or counts."""
        if isinstance(rows := self._numbers_or_texts(rows, reset=reset), dict):
            return rows
        check_non_negative(rows, "LDA")
        counts = csr_array(rows)
        if (counts.data % 1).any():
            warnings.warn("LDA takes counts of words, so fractions are rounded up", stacklevel=3)
        return counts.ceil().astype(np.int64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags
