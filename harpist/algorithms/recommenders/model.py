"""Predicts and recommends from a stored factorisation, without MPI."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from harpist import Coded, Frame, Model, Result, UserError
from harpist.algorithms.recommenders.scoring.newcomers import Newcomers
from harpist.algorithms.recommenders.scoring.side import Side
from harpist.learn.nearest import Ranker
from harpist.learn.pairs import id_texts, pairs_in

if TYPE_CHECKING:
    from scipy.sparse import csr_array

__all__ = ["Recommender"]

_Ids = np.ndarray | Coded

MAX_RANK = 1024
_CELLS = 1 << 18  # Of a matrix that is worked on at once.
_BATCH = 1 << 13  # Users whose lists are made at once.
_DOUBTFUL = 10  # The cosine with an item of so many ratings is halved.


class Recommender(Model):
    """The model of a result of `mf` or `als`, which is also its `result.model`.

    Ids are matched as text, so 7, 7.0 and "7" are one id, and "007" is another. An unknown user
    or item is answered for, with a `DataWarning`.

    Args:
        result: A result of `mf` or `als`, as `harpist.load` gives it.
        mapper: What runs a function on batches of a large request, such as `job.map`.
        users: The only users that will be asked for, if they are known. That saves memory.
        items: Likewise, for a model that will only predict.
    """

    def __init__(
        self,
        result: Result,
        mapper: Callable[..., Iterable[Any]] = map,
        users: Sequence[str] | None = None,
        items: Sequence[str] | None = None,
    ) -> None:
        super().__init__(result)
        self._map, self._is_of_clicks = mapper, result.plugin == "als"
        result.require("als" if self._is_of_clicks else "mf", package="harpist")
        self.users, self.items = Side(result, "user", users), Side(result, "item", items)
        self._new = Newcomers(result, self.users, self.items)
        self._mean = result.metrics.get("mean", 0.0)

    def apply(self, rows: object) -> Frame:
        """Predict for rows of a user and an item, as `harpist predict` does.

        Args:
            rows: A data frame of any library, a dict of columns or a list of dicts, whose columns
                are found as a file's are. Or rows without names, of a user and then an item.

        Returns:
            The table of `predictions.csv`, as `predict` describes it.
        """
        return self._predicted(*pairs_in(rows, self.result))

    def predict(self, users: Iterable[object], items: Iterable[object]) -> Frame:
        """Predict the ratings of pairs of a user and an item.

        Args:
            users: Each pair's user id, or a single id.
            items: Each pair's item id. There must be as many as there are users.

        Returns:
            A row for each pair, with `user`, `item`, `prediction` and `known`. A prediction is
            clipped to the range of the training ratings. If an id was not in training, `known` is
            false and the prediction is the mean plus whichever bias is known. A model of `als`
            gives a score of about 0 to 1, and 0 for an unknown id.
        """
        users, items = id_texts(users), id_texts(items)
        if len(users) != len(items):
            raise ValueError(f"{len(users):,} users need as many items, not {len(items):,}")
        return self._predicted(users, items)

    def recommend(
        self,
        users: Iterable[object] | None = None,
        top: int = 10,
        include_rated: bool = False,
        among: Iterable[object] | None = None,
        min_ratings: int | None = None,
    ) -> Frame:
        """List the items that each user would rate highest.

        Args:
            users: The users' ids, or a single id. By default, all users of the model.
            top: The most items to list for each user.
            include_rated: Whether to offer items that the user rated in training.
            among: The ids of the only items to offer. Unknown ones are passed over.
            min_ratings: Offer only items that had so many ratings. The default is the model's
                metric of that name, or no limit if `among` is given.

        Returns:
            A row for each recommendation, with `user`, `rank` (from 1), `item`, `score` and
            `known`. Scores are not clipped. An unknown user gets the items with the highest bias
            or, from `als`, the most popular, scored by their share of the users.
        """
        names = self.users.ids if users is None else id_texts(users)
        rows, offered = self.users.rows(names), self._offered(top, among, min_ratings)
        ranker = self._ranker if offered is None else self._ranker_of(offered)
        if len(rows) == 1 and rows[0] >= 0:
            return self._for_one(names, rows[0], ranker, top, include_rated)
        if (rows < 0).any():
            usual = "most popular items" if self._is_of_clicks else "items with the highest bias"
            unknown = names[rows < 0].tolist()
            self.users.doubt("Unknown users", {*unknown}, len(unknown), f"They get the {usual}.")
        rated = None if include_rated else self._rated(rows)

        def lists_of(batch: slice) -> Frame:
            mine, seen = rows[batch], None if rated is None else rated[batch]
            items, scores = ranker.best(self.users.factors_of(mine), top, seen)
            if self._is_of_clicks and (mine < 0).any():
                items[mine < 0], scores[mine < 0] = self._most_popular(offered, top)
            scores = scores + (self._mean + self.users.biases[mine])[:, None]
            lists, columns = self._listed(items, scores, "item")
            user = _picked(names[batch], lists)
            return Frame({"user": user, **columns, "known": mine[lists] >= 0})

        return Frame.concatenate([*self._map(lists_of, _batches(len(rows), _BATCH))])

    def recommend_for(
        self,
        items: Iterable[object] | Mapping[object, float],
        top: int = 10,
        among: Iterable[object] | None = None,
    ) -> Frame:
        """List the best items for a new user, without training again.

        Args:
            items: The ids of what the user liked, or a dict from ids to ratings or weights. For
                `mf`, an id without a rating counts as rated highest. All must be known.
            top: The most items to list.
            among: As for `recommend`.

        Returns:
            A row for each recommendation, with `rank`, `item` and `score`. The given items are
            left out.
        """
        rows = self.items.known_rows(id_texts(items))
        if not len(rows):
            raise UserError("a new user needs at least one item; `recommend` serves one with none")
        values = _finite(items.values()) if isinstance(items, Mapping) else None
        fold_in = self._new.from_clicks if self._is_of_clicks else self._new.from_ratings
        factors, bias = fold_in(rows, values)
        offered = self._offered(top, among, None)
        ranker = self._ranker if offered is None else self._ranker_of(offered)
        found, scores = ranker.best(factors[None], top + len(rows))
        is_new = ~np.isin(found, rows)
        found, scores = found[is_new][None, :top], scores[is_new][None, :top]
        return Frame(self._listed(found, scores + (self._mean + bias), "item")[1])

    def similar(
        self,
        items: Iterable[object] | None = None,
        top: int = 10,
        among: Iterable[object] | None = None,
    ) -> Frame:
        """List the items that are most like some others.

        Args:
            items: The items' ids, or a single id. All must be known. By default, all items.
            top: The most neighbours to list for each.
            among: As for `recommend`.

        Returns:
            A row for each neighbour, with `item`, `rank`, `other` and `score`. The score is the
            cosine of their factors times n / (n + 10), where the other has n ratings, so that an
            item of which little is known does not crowd out real neighbours.
        """
        names = self.items.ids if items is None else id_texts(items)
        rows, counts, offered = (
            self.items.known_rows(names),
            self.items.counts,
            self._offered(top, among, 0),
        )
        assert offered is not None
        factors = self.items.factors
        units = factors / np.linalg.norm(factors, axis=1, keepdims=True).clip(1e-30)
        trust = (counts / (counts + _DOUBTFUL)).astype(np.float32)[:, None]
        found, scores = Ranker(units * trust, np.zeros(len(units)), offered).best(
            units[rows], top + 1
        )
        scores[found == rows[:, None]] = -np.inf
        order = np.argsort(-scores, axis=1, kind="stable")[:, :top]
        found, scores = (np.take_along_axis(each, order, 1) for each in (found, scores))
        lists, columns = self._listed(found, scores, "other")
        return Frame({"item": names[lists], **columns})

    def example_calls(self) -> dict[str, dict[str, object]]:
        """Declare what `harpist serve` offers.

        Returns:
            Arguments that work, for each method.
        """
        users, items = self.users.ids[:1].tolist(), self.items.ids[:1].tolist()
        return {
            "apply": {"rows": [{"user": users[0], "item": items[0]}]},
            "recommend": {"users": users, "top": 5},
            "recommend_for": {"items": items, "top": 5},
            "similar": {"items": items, "top": 5},
            "predict": {"users": users, "items": items},
        }

    def _predicted(self, users: _Ids, items: _Ids) -> Frame:
        """Make the table of predictions."""
        p, q, metrics = self.users, self.items, self.result.metrics
        users, user_rows = self._found("user", p, users)
        items, item_rows = self._found("item", q, items)
        bounds = metrics.get("lowest", -np.inf), metrics.get("highest", np.inf)
        predictions, known = np.empty(len(users)), (user_rows >= 0) & (item_rows >= 0)

        def fill(batch: slice) -> None:
            user, item = user_rows[batch], item_rows[batch]
            scores = self._mean + p.biases[user] + q.biases[item]
            scores += np.einsum("ij,ij->i", p.factors_of(user), q.factors_of(item))
            predictions[batch] = scores.clip(*bounds)

        list(self._map(fill, _batches(len(users), _CELLS // p.factors.shape[1])))
        return Frame({"user": users, "item": items, "prediction": predictions, "known": known})

    def _found(self, name: str, side: Side, ids: _Ids) -> tuple[_Ids, np.ndarray]:
        """Respell the pairs' users or items, find each one's row, and doubt the unknown ones."""
        texts, rows = side.find(ids.texts if isinstance(ids, Coded) else ids)
        if isinstance(ids, Coded):
            ids = ids if (texts == ids.texts).all() else Coded(texts, ids.codes)
            rows = rows.astype(np.int32).take(ids.codes)
        else:
            ids = texts
        if count := int(np.count_nonzero(rows < 0)):
            usual = "a score of 0" if self._is_of_clicks else "the mean and any known bias"
            unknown = {*np.asarray(ids[rows < 0]).tolist()}
            side.doubt(f"Pairs with an unknown {name}", unknown, count, f"They get {usual}.")
        return ids, rows

    def _for_one(
        self, name: np.ndarray, row: int, ranker: Ranker, top: int, include_rated: bool
    ) -> Frame:
        """What `recommend` gives for one known user, without the work that a batch needs."""
        rated = self.result["rated"]
        seen = rated.indices[rated.indptr[row] : rated.indptr[row + (not include_rated)]]
        items, scores = ranker.best_for_one(self.users.factors[row], top, seen)
        columns = {
            "user": name.repeat(len(items)),
            "rank": np.arange(1, len(items) + 1),
            "item": self.items.ids[items],
            "score": scores + np.float64(self._mean + self.users.biases[row]),
            "known": np.ones(len(items), bool),
        }
        return Frame(columns)

    def _rated(self, rows: np.ndarray) -> csr_array:
        """Return which items these users rated. For a few users, the file stays loaded."""
        distinct, places = np.unique(rows.clip(0), return_inverse=True)
        is_few = len(distinct) <= 1000
        matrix = self.result["rated"][distinct] if is_few else self.result.take("rated", distinct)
        matrix = matrix[places]
        matrix.data[np.repeat(rows < 0, np.diff(matrix.indptr))] = False
        matrix.eliminate_zeros()
        return matrix

    def _offered(
        self, top: int, among: Iterable[object] | None, min_ratings: int | None
    ) -> np.ndarray | None:
        """Return the rows of the items that may be listed, or None for the usual ones."""
        if top < 1:
            raise UserError(f"top must be at least 1, not {top}")
        if among is None and min_ratings is None:
            return None
        rows = (
            np.arange(len(self.items.ids))
            if among is None
            else np.unique(self.items.rows(id_texts(among)))
        )
        return rows[(rows >= 0) & (self.items.counts[rows] >= (min_ratings or 0))]

    @cached_property
    def _ranker(self) -> Ranker:
        """The ranker of the items that are usually offered."""
        fewest = self.result.metrics.get("min_ratings", 0)
        return self._ranker_of(np.flatnonzero(self.items.counts >= fewest))

    def _ranker_of(self, offered: np.ndarray) -> Ranker:
        """Make a ranker of some items."""
        return Ranker(self.items.factors, self.items.biases[:-1], offered)

    def _most_popular(self, offered: np.ndarray | None, top: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the items that most users clicked, and the share of the users who did."""
        rows = np.arange(len(self.items.ids)) if offered is None else offered
        best = rows[np.argsort(-self.items.counts[rows], kind="stable")[:top]]
        return best, self.items.counts[best] / len(self.users.ids)

    def _listed(
        self, items: np.ndarray, scores: np.ndarray, name: str
    ) -> tuple[np.ndarray, dict[str, np.ndarray | Coded]]:
        """Turn lists of items and scores into columns, and also return each entry's list."""
        lists, ranks = np.nonzero(scores > -np.inf)
        ids = _picked(self.items.ids, items[lists, ranks])
        return lists, {"rank": ranks + 1, name: ids, "score": scores[lists, ranks].astype(float)}


def _finite(values: Iterable[float]) -> np.ndarray:
    """Convert a new user's ratings or weights to an array, or raise `UserError`."""
    try:
        return np.asarray_chkfinite(list(values), np.float64)
    except (TypeError, ValueError) as error:
        raise UserError(f"each rating or weight must be a finite number: {error}") from None


def _batches(count: int, size: int) -> list[slice]:
    """Cut a number of rows into at least one batch."""
    return [slice(first, first + size) for first in range(0, max(1, count), size)]


def _picked(ids: np.ndarray, rows: np.ndarray) -> _Ids:
    """Make a column of the ids at these rows, which is coded if they must repeat."""
    return Coded(ids, rows) if len(rows) > len(ids) else ids[rows]
