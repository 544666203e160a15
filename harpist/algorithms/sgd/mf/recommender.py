"""Predicts and recommends from a stored factorisation, without MPI or Numba."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from harpist import Frame, Result

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_CELLS = 1 << 21  # Of a matrix that is worked on at once.


class Recommender:
    """The model of a result of `mf`, which is also its `result.model`.

    Ids are matched as text, so 7 is "7" but not "007".

    Args:
        result: A result of `mf`, as `harpist.load` gives it.
    """

    def __init__(self, result: Result) -> None:
        result.require("mf", package="harpist")
        self._result = result
        self.users, self.items = Side(result, "user"), Side(result, "item")

    def predict(self, users: Iterable[object], items: Iterable[object]) -> Frame:
        """Predict the ratings of pairs of a user and an item.

        Args:
            users: Each pair's user id, or a single id.
            items: Each pair's item id. There must be as many as there are users.

        Returns:
            A row for each pair, with `user`, `item`, `prediction` and `known`. A prediction is
            clipped to the range of the training ratings. If an id was not in training, `known` is
            false and the prediction is the mean plus whichever bias is known.
        """
        users, items = _texts(users), _texts(items)
        if len(users) != len(items):
            raise ValueError(f"{len(users):,} users need as many items, not {len(items):,}")
        scores = self.scores(self.users.rows(users), self.items.rows(items))
        return Frame({"user": users, "item": items, **scores})

    def recommend(
        self, users: Iterable[object] | None = None, top: int = 10, include_rated: bool = False
    ) -> Frame:
        """List the items that each user would rate highest.

        Args:
            users: The users' ids, or a single id. By default, all users of the model.
            top: The most items to list for each user.
            include_rated: Whether to offer items that the user rated in training.

        Returns:
            A row for each recommendation, with `user`, `rank` (from 1), `item`, `score` and
            `known`. Scores are not clipped. An unknown user gets the items with the highest bias.
        """
        names = self.users.ids if users is None else _texts(users)
        rows = self.users.rows(names)
        rated = None if include_rated else self._rated(rows)
        step = max(1, _CELLS // len(self.items.ids))
        batches = [slice(first, first + step) for first in range(0, max(1, len(rows)), step)]
        return Frame.concatenate(
            [
                self._best(names[b], rows[b], top, None if rated is None else rated[b])
                for b in batches
            ]
        )

    def scores(self, users: np.ndarray, items: np.ndarray) -> dict[str, np.ndarray]:
        """Predict for pairs that are given as rows of the model, and not as ids.

        Args:
            users: Each pair's row in `users.csv`, or -1 for an unknown user.
            items: Each pair's row in `items.csv`, or -1 for an unknown item.

        Returns:
            The columns `prediction` and `known`, as in `predict`.
        """
        metrics, p, q = self._result.metrics, self.users, self.items
        scores = metrics["mean"] + p.biases[users] + q.biases[items]
        step = _CELLS // p.factors.shape[1]
        for batch in (slice(first, first + step) for first in range(0, len(users), step)):
            scores[batch] += np.einsum("ij,ij->i", p.factors[users[batch]], q.factors[items[batch]])
        known = (users >= 0) & (items >= 0)
        return {"prediction": scores.clip(metrics["lowest"], metrics["highest"]), "known": known}

    def _rated(self, rows: np.ndarray) -> csr_array:
        """Return which items these users rated. For a few users, the file stays loaded."""
        distinct, places = np.unique(rows.clip(0), return_inverse=True)
        is_few = len(distinct) <= 1000
        matrix = self._result["rated"][distinct] if is_few else self._result.take("rated", distinct)
        matrix = matrix[places]
        matrix.data[np.repeat(rows < 0, np.diff(matrix.indptr))] = False
        return matrix

    def _best(
        self, names: np.ndarray, rows: np.ndarray, top: int, rated: csr_array | None
    ) -> Frame:
        """Score all items for one batch of users, and list each user's best."""
        p, q = self.users, self.items
        losses = -p.factors[rows] @ q.factors[:-1].T
        losses -= q.biases[:-1].astype(np.float32)
        if rated is not None:
            losses[rated.nonzero()] = np.inf
        best = np.sort(np.argpartition(losses, min(top, len(q.ids)) - 1, axis=1)[:, :top], axis=1)
        best = np.take_along_axis(
            best, np.take_along_axis(losses, best, 1).argsort(1, kind="stable"), 1
        )
        losses = np.take_along_axis(losses, best, 1)
        users, ranks = np.nonzero(losses < np.inf)
        scores = self._result.metrics["mean"] + p.biases[rows[users]] - losses[users, ranks]
        columns = names[users], ranks + 1, q.ids[best[users, ranks]], scores, rows[users] >= 0
        return Frame(dict(zip(("user", "rank", "item", "score", "known"), columns, strict=True)))


class Side:
    """The ids, biases and factors of the users or the items. Row -1 is zero, for unknown ids."""

    def __init__(self, result: Result, side: str) -> None:
        table, factors = result[f"{side}s"], result[f"{side}_factors"]
        self.ids: np.ndarray = table["id"]
        self.biases = np.append(table["bias"], 0)
        self.factors = np.concatenate([factors, np.zeros_like(factors[:1])])

    def rows(self, ids: Iterable[str]) -> np.ndarray:
        """Return each id's row, or -1 for an unknown one."""
        return np.array([self._rows.get(id, -1) for id in ids], np.int64)

    @cached_property
    def _rows(self) -> dict[str, int]:
        """The row of each known id."""
        return {id: row for row, id in enumerate(self.ids.tolist())}


def _texts(ids: object) -> np.ndarray:
    """Spell one id or many as an array of texts. A whole float has no decimal point."""
    many = ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    return np.array(
        [str(int(id) if isinstance(id, float) and id % 1 == 0 else id) for id in many], object
    )
