"""Uses a factorisation, with NumPy alone."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from harpist import Frame, Result

_CELLS = 1 << 21  # Of a matrix that is worked on at once.


class Recommender:
    """`Recommender(harpist.load("model"))`. Ids are matched as text, so 7 is "7" but not "007"."""

    def __init__(self, result: Result) -> None:
        result.require("mf", package="harpist")
        self._result = result
        self.users, self.items = Side(result, "user"), Side(result, "item")

    def predict(self, users: Iterable[Any], items: Iterable[Any]) -> Frame:
        """For each pair: `user, item, prediction, known`. An unknown id has no bias."""
        users, items = _texts(users), _texts(items)
        if len(users) != len(items):
            raise ValueError(f"{len(users):,} users need as many items, not {len(items):,}")
        scores = self.scores(self.users.rows(users), self.items.rows(items))
        return Frame({"user": users, "item": items, **scores})

    def recommend(
        self, users: Iterable[Any] | None = None, top: int = 10, include_rated: bool = False
    ) -> Frame:
        """`user, rank, item, score, known` for these users, or for all. Scores are not clipped."""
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
        metrics, p, q = self._result.metrics, self.users, self.items
        scores = metrics["mean"] + p.biases[users] + q.biases[items]
        step = _CELLS // p.factors.shape[1]
        for batch in (slice(first, first + step) for first in range(0, len(users), step)):
            scores[batch] += np.einsum("ij,ij->i", p.factors[users[batch]], q.factors[items[batch]])
        known = (users >= 0) & (items >= 0)
        return {"prediction": scores.clip(metrics["lowest"], metrics["highest"]), "known": known}

    def _rated(self, rows: np.ndarray) -> Any:
        """A row for each of these users. For a few, the file is kept for the next call."""
        distinct, places = np.unique(rows.clip(0), return_inverse=True)
        is_few = len(distinct) <= 1000
        matrix = self._result["rated"][distinct] if is_few else self._result.take("rated", distinct)
        matrix = matrix[places]
        matrix.data[np.repeat(rows < 0, np.diff(matrix.indptr))] = False
        return matrix

    def _best(self, names: np.ndarray, rows: np.ndarray, top: int, rated: Any) -> Frame:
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
    """Row -1 is zero, and stands for unknown ids."""

    def __init__(self, result: Result, side: str) -> None:
        table, factors = result[f"{side}s"], result[f"{side}_factors"]
        self.ids: np.ndarray = table["id"]
        self.biases = np.append(table["bias"], 0)
        self.factors = np.concatenate([factors, np.zeros_like(factors[:1])])

    def rows(self, ids: Iterable[str]) -> np.ndarray:
        return np.array([self._rows.get(id, -1) for id in ids], np.int64)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self.ids.tolist())}


def _texts(ids: Any) -> np.ndarray:
    ids = [ids] if isinstance(ids, str) or not hasattr(ids, "__iter__") else ids
    return np.array(
        [str(int(id) if isinstance(id, float) and id % 1 == 0 else id) for id in ids], object
    )
