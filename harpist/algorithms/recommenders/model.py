"""Predicts and recommends from a stored factorisation, without MPI."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from harpist import Coded, Frame, Model, Result, UserError
from harpist.algorithms.recommenders.scoring.newcomers import Newcomers
from harpist.algorithms.recommenders.scoring.side import Side, as_first_read
from harpist.learn.nearest import Ranker
from harpist.learn.pairs import id_texts, pairs_in
from harpist.models import Description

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

    Ids are matched as text, so 7, 7.0 and "7" are one id, and "007" is another. If training's
    were all whole numbers, they come back as those. An unknown user or item gives a `DataWarning`.
    If the items have names, each table has a `name` beside the item that it lists.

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
        self._as_read = as_first_read(result)
        self.users = Side(self._as_read, "user", users)
        self.items = Side(self._as_read, "item", items)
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
        return self._predicted(*pairs_in(rows, self._as_read))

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
        exclude: Iterable[object] | None = None,
    ) -> Frame:
        """List the items that each user would rate highest.

        Args:
            users: The users' ids, or a single id. By default, all users of the model.
            top: The most items to list for each user.
            include_rated: Whether to offer items that the user rated in training.
            among: The ids of the only items to offer. Unknown ones are passed over.
            min_ratings: Offer only items that had so many ratings. The default is the model's
                metric of that name, or no limit if `among` is given.
            exclude: The ids of items that are not to be offered.

        Returns:
            A row for each recommendation, with `user`, `rank` (from 1), `item`, `score` and
            `known`. Scores are not clipped. An unknown user gets the items with the highest bias
            or, from `als`, the most popular (of lately, if it had times), scored by their share of
            the users.
        """
        names = self.users.ids if users is None else id_texts(users)
        (names, rows), offered = self.users.find(names), self._offered(top, among, min_ratings)
        left_out, is_new = self._excluded(exclude), rows < 0
        if self.result.metrics.get("idle_users"):  # They returned all, so nothing is known of them.
            is_new |= self.users.counts[rows] == 0
        if len(rows) == 1 and not is_new[0]:
            rated = np.empty(0, np.int64) if include_rated else self._rated_by(rows[0])
            factors, bias = self.users.factors[rows[0]], self.users.biases[rows[0]]
            columns = self._for_one(factors, bias, top, offered, np.concatenate([rated, left_out]))
            user = np.asarray(self.users.typed(names)).repeat(count := len(columns["rank"]))
            return Frame({"user": user, **columns, "known": np.ones(count, bool)})
        if len(left_out):
            offered = np.setdiff1d(self._usually_offered if offered is None else offered, left_out)
        if (rows < 0).any():
            usual = "most popular items" if self._is_of_clicks else "items with the highest bias"
            unknown = names[rows < 0].tolist()
            self.users.doubt("Unknown users", {*unknown}, len(unknown), f"They get the {usual}.")
        ranker, shown = self._ranker_of(offered), np.asarray(self.users.typed(names))
        seen = None if include_rated else self._rated(rows)

        def lists_of(batch: slice) -> Frame:
            mine, new = rows[batch], is_new[batch]
            factors = self.users.factors_of(mine)
            items, scores = ranker.best(factors, top, None if seen is None else seen[batch])
            if self._is_of_clicks and new.any():
                items[new], scores[new] = self._most_popular(offered, top)
            scores = scores + (self._mean + self.users.biases[mine])[:, None]
            lists, columns = self._listed(items, scores, "item")
            user = _picked(shown[batch], lists)
            return Frame({"user": user, **columns, "known": mine[lists] >= 0})

        return Frame.concatenate([*self._map(lists_of, _batches(len(rows), _BATCH))])

    def recommend_for(
        self,
        items: Iterable[object] | Mapping[object, float],
        top: int = 10,
        among: Iterable[object] | None = None,
        exclude: Iterable[object] | None = None,
    ) -> Frame:
        """List the best items for a new user, without training again.

        Args:
            items: The ids of what the user liked, or a dict from ids to ratings or weights. For
                `mf`, an id without a rating counts as rated highest. At least one must be known.
            top: The most items to list.
            among: The ids of the only items to offer.
            exclude: The ids of items that are not to be offered.

        Returns:
            A row for each recommendation, with `rank`, `item` and `score`. The given items are
            left out.
        """
        rows = self.items.some_rows(id_texts(items))
        if not len(rows):
            raise UserError("a new user needs at least one item; `recommend` serves one with none")
        values = _finite(items.values())[rows >= 0] if isinstance(items, Mapping) else None
        fold_in = self._new.from_clicks if self._is_of_clicks else self._new.from_ratings
        factors, bias = fold_in(rows := rows[rows >= 0], values)
        left_out = np.concatenate([rows, self._excluded(exclude)])
        return Frame(self._for_one(factors, bias, top, self._offered(top, among, None), left_out))

    def similar(
        self,
        items: Iterable[object] | None = None,
        top: int = 10,
        among: Iterable[object] | None = None,
        exclude: Iterable[object] | None = None,
    ) -> Frame:
        """List the items that are most like some others.

        Args:
            items: The items' ids, or a single id. At least one must be known. By default, all.
            top: The most neighbours to list for each.
            among: The ids of the only items to offer.
            exclude: The ids of items that are not to be offered.

        Returns:
            A row for each neighbour, with `item`, `rank`, `other` and `score`. The score is the
            cosine of their factors times n / (n + 10), where the other has n ratings, so that an
            item of which little is known does not crowd out real neighbours. With names,
            `item_name` is that of `item`, and `name` that of `other`.
        """
        counts, offered = self.items.counts, self._offered(top, among, 0)
        rows = np.arange(len(counts)) if items is None else self.items.some_rows(id_texts(items))
        assert offered is not None
        rows, offered = rows[rows >= 0], np.setdiff1d(offered, self._excluded(exclude), True)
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
        asked = {"item": self.items.shown[rows[lists]], **self._named(rows[lists], "item_name")}
        return Frame(asked | columns)

    def describe(self) -> Description:
        """Tell the users of `harpist serve` what the model does.

        Returns:
            Its size, and what it learned from.
        """
        purpose = (
            f"Recommends among {len(self.items.ids):,} items for {len(self.users.ids):,} users, "
            f"and for new ones. It learned from {'clicks' if self._is_of_clicks else 'ratings'}."
        )
        return Description(purpose, scores=() if self._is_of_clicks else ("train_rmse",))

    def example_calls(self) -> dict[str, dict[str, object]]:
        """Declare what `harpist serve` offers.

        Returns:
            Arguments that work, for each method.
        """
        users, items = ([side.ids[side.counts.argmax()]] for side in (self.users, self.items))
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
        if self._is_of_clicks:
            predictions[~known] = 0
        pairs = {"user": p.typed(users), "item": q.typed(items), **self._named(item_rows)}
        return Frame({**pairs, "prediction": predictions, "known": known})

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
        self,
        factors: np.ndarray,
        bias: float,
        top: int,
        offered: np.ndarray | None,
        left_out: np.ndarray,
    ) -> dict[str, _Ids]:
        """The columns of one user's list, without the work that a batch needs."""
        items, scores = self._ranker_of(offered).best_for_one(factors, top, left_out)
        return {
            "rank": np.arange(1, len(items) + 1),
            "item": self.items.shown[items],
            **self._named(items),
            "score": scores + np.float64(self._mean + bias),
        }

    def _rated_by(self, row: int) -> np.ndarray:
        """Return the items that one user rated."""
        rated = self.result["rated"]
        return rated.indices[rated.indptr[row] : rated.indptr[row + 1]]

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

    def _excluded(self, exclude: Iterable[object] | None) -> np.ndarray:
        """Return the rows of the items to exclude, and doubt the unknown ones."""
        if exclude is None:
            return np.empty(0, np.int64)
        rows = self.items.rows(ids := id_texts(exclude))
        if unknown := ids[rows < 0].tolist():
            effect = "They would not be listed anyway."
            self.items.doubt("Unknown items to exclude", {*unknown}, len(unknown), effect)
        return np.unique(rows[rows >= 0])

    @cached_property
    def _usually_offered(self) -> np.ndarray:
        """The rows of the items that are offered unless the caller says otherwise."""
        return np.flatnonzero(self.items.counts >= self.result.metrics.get("min_ratings", 0))

    @cached_property
    def _usual_ranker(self) -> Ranker:
        """The ranker of those items."""
        return self._ranker_of(self._usually_offered)

    def _ranker_of(self, offered: np.ndarray | None) -> Ranker:
        """Make a ranker of some items, or give that of the usual ones."""
        if offered is None:
            return self._usual_ranker
        return Ranker(self.items.factors, self.items.biases[:-1], offered)

    def _most_popular(self, offered: np.ndarray | None, top: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the items that most users clicked, and the share of the users who did."""
        rows, table = self._usually_offered if offered is None else offered, self.result["items"]
        counts = table["recent" if "recent" in table.columns else "ratings"]
        best = rows[np.lexsort((-self.items.counts[rows], -counts[rows]))[:top]]
        return best, counts[best] / len(self.users.ids)

    def _named(self, rows: np.ndarray, column: str = "name") -> dict[str, _Ids]:
        """Make the column of some items' names, if they have any."""
        names = self.items.names
        return {} if names is None else {column: _picked(names, rows % len(names))}

    def _listed(
        self, items: np.ndarray, scores: np.ndarray, name: str
    ) -> tuple[np.ndarray, dict[str, _Ids]]:
        """Turn lists of items and scores into columns, and also return each entry's list."""
        lists, ranks = np.nonzero(scores > -np.inf)
        rows, scores = items[lists, ranks], scores[lists, ranks].astype(float)
        ids = _picked(self.items.shown, rows)
        return lists, {"rank": ranks + 1, name: ids, **self._named(rows), "score": scores}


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
    """Make a column of the ids at these rows, which is coded if texts must repeat."""
    return Coded(ids, rows) if ids.dtype.hasobject and len(rows) > len(ids) else ids[rows]
