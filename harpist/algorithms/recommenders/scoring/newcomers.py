"""Finds the factors and the bias of a user whom training did not see."""

from functools import cached_property

import numpy as np

from harpist import Result, UserError
from harpist.algorithms.recommenders.scoring.side import Side


class Newcomers:
    """Fits one new user at a time to a model's items, which are given by their rows."""

    def __init__(self, result: Result, users: Side, items: Side) -> None:
        self._metrics, self._users, self._items = result.metrics, users, items
        self._result = result

    def from_clicks(self, rows: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, float]:
        """Solve for a new user's factors as `als` does for any."""
        metrics, weights = self._metrics, np.ones(len(rows)) if weights is None else weights
        if weights.min() < 0:
            raise UserError(f"a weight is a count, so it cannot be {weights.min():g}")
        rows, places = np.unique(rows, return_inverse=True)
        weights = (
            metrics["alpha"] * metrics["weight_scale"] * np.log1p(np.bincount(places, weights))
        )
        y = self._solved_factors[rows].astype(np.float64)
        matrix = self._item_products + (y.T * weights) @ y + metrics["l2"] * np.eye(y.shape[1])
        return np.linalg.solve(matrix, ((weights > 0) + weights) @ y), 0.0

    @cached_property
    def _item_products(self) -> np.ndarray:
        """The sum of all items' outer products."""
        return (self._solved_factors.T @ self._solved_factors).astype(np.float64)

    @cached_property
    def _solved_factors(self) -> np.ndarray:
        """The items' factors as they were solved for, before they were made to follow trends."""
        if not self._metrics.get("trend_power"):
            return self._items.factors
        return self._items.factors / self._result["items"]["trend"][:, None].astype(np.float32)

    def from_ratings(
        self, rows: np.ndarray, ratings: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        """Find a new user's likeliest factors and bias, if new users are like the model's own."""
        metrics, (usual, spread) = self._metrics, self._user_prior
        y = np.column_stack([self._items.factors[rows], np.ones(len(rows))])
        if ratings is None:  # Liking these says nothing of how generous the user is.
            ratings, spread = np.full(len(rows), metrics["highest"]), spread.copy()
            spread[-1], spread[:, -1] = 0, 0
        errors = ratings - metrics["mean"] - self._items.biases[rows] - y @ usual
        noise = (
            max(metrics["train_rmse"], 1e-3 * (metrics["highest"] - metrics["lowest"]), 1e-9) ** 2
        )
        shift = np.linalg.solve(
            spread @ y.T @ y + noise * np.eye(len(usual)), spread @ y.T @ errors
        )
        return (usual + shift)[:-1], float((usual + shift)[-1])

    @cached_property
    def _user_prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance of the users' factors and bias."""
        rows = np.column_stack([self._users.factors, self._users.biases[:-1]])
        return rows.mean(axis=0), np.cov(rows, rowvar=False, bias=True)
