"""Finds each user's best items: a matrix product in blocks, and a short list for each user."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_USERS, _ITEMS = 512, 512  # In a block of scores, which fits the cache.
_STRIDE, _LOWEST = 128, np.finfo(np.float32).min
_FEW_SCORES = 1 << 22  # NumPy does these sooner than Numba is imported.


class Ranker:
    """Scores items as their bias plus the product of their factors with a user's.

    Args:
        factors: A row for each item.
        biases: A number for each item.
        offered: The numbers of the only items that may be listed.
    """

    def __init__(self, factors: np.ndarray, biases: np.ndarray, offered: np.ndarray) -> None:
        norms = np.linalg.norm(factors[offered], axis=1)
        # Items that can score high come first, so that most users need not see the rest.
        order = np.argsort(
            -(norms * norms.mean() + biases[offered]) if len(norms) else norms, kind="stable"
        )
        self._items, self._count = offered[order].astype(np.int64), len(factors)
        self._factors = np.column_stack([factors[self._items], biases[self._items]]).astype("f4")
        self._places = np.full(self._count, len(self._items), np.int32)  # In `_items`, or past it.
        self._places[self._items] = np.arange(len(self._items))
        self._most_norms = np.maximum.accumulate(norms[order][::-1])[::-1]
        self._most_biases = np.maximum.accumulate(self._factors[::-1, -1])[::-1]

    def best(
        self, users: np.ndarray, top: int, seen: csr_array | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find each user's best items.

        Args:
            users: A row of factors for each.
            top: How many items to list for each, if so many are offered.
            seen: For each, a row of the items to leave out.

        Returns:
            The items and their scores, best first. The scores are -inf once the items run out.
        """
        top = min(top, len(self._items))
        users = np.column_stack([users, np.ones(len(users))]).astype(np.float32)
        if len(users) * len(self._items) <= _FEW_SCORES or not top:
            return self._best_of_all(users, top, seen)
        from harpist.learn.nearest.kernels import merge_block

        items, scores = (
            np.zeros((len(users), top), np.int64),
            np.full((len(users), top), -np.inf, "f4"),
        )
        offsets, left_out = np.zeros(len(users) + 1, np.int64), np.empty(0, np.int32)
        if seen is not None:
            offsets, left_out = seen.indptr.astype(np.int64), self._places.take(seen.indices)
        norms = np.linalg.norm(users[:, :-1], axis=1) * 1.001  # With room for rounding.
        for start in range(0, len(users), _USERS):
            rows = np.arange(start, min(len(users), start + _USERS))
            for first in range(0, len(self._items), _ITEMS):
                reach = norms[rows] * self._most_norms[first] + self._most_biases[first]
                if not len(rows := rows[reach >= scores[rows, 0]]):
                    break
                block = users[rows] @ self._factors[first : first + _ITEMS].T
                merge_block(scores, items, rows, block, first, offsets, left_out)
        order = np.lexsort((items, -scores))
        return self._items[np.take_along_axis(items, order, 1)], np.take_along_axis(
            scores, order, 1
        )

    def best_for_one(
        self, user: np.ndarray, top: int, seen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find one user's best items, sooner than `best` would.

        Args:
            user: The user's factors.
            top: The most items to list.
            seen: The items to leave out.

        Returns:
            The items and their scores, best first.
        """
        # The first items set a score to beat, and the rest are scored only as far as any could.
        vector, left_out = np.append(user, 1).astype(np.float32), self._places.take(seen)
        scores = np.empty(len(self._items) + 1, np.float32)
        first = min(len(self._items), max(_ITEMS, 4 * top))
        np.matmul(self._factors[:first], vector, out=scores[:first])
        scores[left_out] = -np.inf
        least = np.partition(scores[:first], -top)[-top] if top <= first else -np.inf
        length = 1.001 * float(user @ user) ** 0.5
        reach = length * self._most_norms[first::_STRIDE] + self._most_biases[first::_STRIDE]
        end = min(len(self._items), first + _STRIDE * np.count_nonzero(reach >= least))
        np.matmul(self._factors[first:end], vector, out=scores[first:end])
        scores[left_out] = -np.inf
        best = np.flatnonzero(scores[:end] >= max(least, _LOWEST))
        best = best[np.argsort(-scores[best], kind="stable")[:top]]
        return self._items[best], scores[best]

    def _best_of_all(
        self, users: np.ndarray, top: int, seen: csr_array | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """What `best` gives, from all the scores at once."""
        scores = users @ self._factors.T
        if seen is not None and seen.nnz:
            is_seen = np.zeros((len(users), self._count), bool)
            is_seen[np.repeat(np.arange(len(users)), np.diff(seen.indptr)), seen.indices] = True
            scores[is_seen[:, self._items]] = -np.inf
        best = (
            np.argpartition(-scores, top - 1, axis=1)[:, :top]
            if top
            else np.empty((len(users), 0), int)
        )
        scores = np.take_along_axis(scores, best, 1)
        order = np.lexsort((best, -scores))
        return self._items[np.take_along_axis(best, order, 1)], np.take_along_axis(scores, order, 1)
