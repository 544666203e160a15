"""Ratings as three arrays of numbers, and as the rows of a matrix that the workers share out."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from harpist import Job, Numbering
from harpist.algorithms.recommenders.ids import run_of
from harpist.algorithms.recommenders.reading import Parsed
from harpist.kernels.grouping import grouped
from harpist.kernels.memory import aligned_zeros
from harpist.kernels.random import seeds
from harpist.learn.splits import at_random

HELD_OUT = 0.1  # The share of the pairs on which settings are compared.
_SHARES_A_THREAD, _COPIED_ROWS = 4, 4096
_ENTRY = np.dtype([("column", np.int32), ("value", np.float32)])


class Triples(NamedTuple):
    """Some ratings. An unknown id has the number after the last."""

    users: np.ndarray
    items: np.ndarray
    values: np.ndarray

    @staticmethod
    def of(parsed: Parsed, users: Numbering, items: Numbering) -> "Triples":
        """Number the ratings that this worker has read. All workers must call."""
        nothing = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)
        columns = zip(nothing, *(chunk.get() for chunk in parsed.chunks), strict=True)
        user_codes, item_codes, values = map(np.concatenate, columns)
        return Triples(
            users.of(parsed.users).astype(np.int32).take(user_codes),
            items.of(parsed.items).astype(np.int32).take(item_codes),
            values,
        )

    def where(self, is_kept: np.ndarray) -> "Triples":
        """Pick some of the ratings."""
        return Triples(*(column[is_kept] for column in self))

    def split(self, job: Job) -> tuple["Triples", "Triples"]:
        """Return the ratings to train on and those held out. Repeats of a pair stay together."""
        is_held = at_random(holdout_seed(job), HELD_OUT, self.users, self.items)
        return self.where(~is_held), self.where(is_held)


def holdout_seed(job: Job) -> int:
    """The seed that decides which pairs are held out."""
    return int(seeds(job.random("holdout"), 1)[0])


def rows_of(
    job: Job,
    edges: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    width: int,
) -> csr_array:
    """Send each entry to the worker whose run has its row, and return this worker's rows.

    Entries that repeat a row and a column stay apart.
    """
    entries = np.empty(len(rows), _ENTRY)
    entries["column"], entries["value"] = columns, values
    if job.size > 1:
        rows, raw = job.regroup_rows(rows, entries.view(np.int64), owner=lambda r: run_of(edges, r))
        entries = raw.view(_ENTRY)
    first, stop = edges[job.rank : job.rank + 2].tolist()
    entries, offsets = grouped(entries, (rows - first).astype(np.int32), stop - first)
    offsets = offsets.astype(np.int32 if len(entries) < 2**31 else np.int64)
    arrays = entries["value"].copy(), entries["column"].copy(), offsets
    return csr_array(arrays, shape=(stop - first, width))


class Half:
    """One side of an alternating method: this worker's rows, and how to get what they touch.

    Attributes:
        numbers: The numbers of this worker's users, or of its items.
        offsets: Row r's ratings are those from offsets[r] to offsets[r + 1].
        places: For each rating, the place of its other id among the rows that `fetch` gives.
        values: Each rating's value.
    """

    def __init__(self, job: Job, rows: csr_array, edges: np.ndarray, others: np.ndarray) -> None:
        """`edges` cut this side's numbers among the workers, and `others` the other side's."""
        self._job, self.numbers = job, np.arange(*edges[job.rank : job.rank + 2])
        self.offsets, self.values = rows.indptr.astype(np.int64), rows.data
        if rows.shape[1] > rows.nnz:
            needed, places = np.unique(rows.indices, return_inverse=True)
        else:
            is_needed = np.zeros(rows.shape[1], bool)
            is_needed[rows.indices] = True
            needed, ranks = np.flatnonzero(is_needed), is_needed.cumsum(dtype=np.int32) - 1
            places = ranks.take(rows.indices)
        self.places, self._needed = places.astype(np.int32, copy=False), len(needed)
        wishes = np.split(needed, np.searchsorted(needed, others[1:-1]))
        self._asked = job.exchange({r: ids - others[r] for r, ids in enumerate(wishes) if len(ids)})
        self._room = np.empty((0, 0), np.float32)
        # Runs of rows with about equally many ratings, for threads to take as they become free.
        work = self.offsets + 16 * np.arange(len(self.offsets))
        cuts = np.searchsorted(
            work, np.linspace(0, work[-1], _SHARES_A_THREAD * job.threads + 1)
        ).tolist()
        self.shares = list(pairwise(cuts))

    @property
    def counts(self) -> np.ndarray:
        """Each row's number of ratings."""
        return np.diff(self.offsets)

    def fetch(self, factors: np.ndarray) -> np.ndarray:
        """Pull the other side's rows that these ratings touch, given this worker's share of them.

        All workers must call. The result lasts until the next call.
        """
        job, row, pieces = self._job, 0, []
        if self._room.shape != (shape := (self._needed, factors.shape[1])):
            self._room = aligned_zeros(shape, np.float32)
        outgoing = job.map(
            lambda rows: factors if len(rows) == len(factors) else factors.take(rows, axis=0),
            [*self._asked.values()],
        )
        for arrived in job.exchange(dict(zip(self._asked, outgoing, strict=True))).values():
            room, row = self._room[row : row + len(arrived)], row + len(arrived)
            for first in range(0, len(arrived), _COPIED_ROWS):
                pieces.append([rows[first : first + _COPIED_ROWS] for rows in (room, arrived)])
        job.map(lambda pair: np.copyto(pair[0], pair[1]), pieces)
        return self._room

    def matrix(self) -> csr_array:
        """Return ones in place of the ratings, with a column for each row that `fetch` gives."""
        ones, offsets = np.ones(len(self.places), np.float32), self.offsets
        offsets = offsets.astype(np.int32) if len(ones) < 2**31 else offsets
        return csr_array((ones, self.places, offsets), shape=(len(self.numbers), self._needed))


class Halves(NamedTuple):
    """The ratings by user and by item."""

    users: Half
    items: Half

    @staticmethod
    def of(
        job: Job, by_user: csr_array, user_edges: np.ndarray, item_edges: np.ndarray
    ) -> "Halves":
        """Make both from this worker's users' rows."""
        numbers = np.arange(*user_edges[job.rank : job.rank + 2], dtype=np.int32)
        users, count = np.repeat(numbers, np.diff(by_user.indptr)), int(user_edges[-1])
        by_item = rows_of(job, item_edges, by_user.indices, users, by_user.data, count)
        return Halves(
            Half(job, by_user, user_edges, item_edges), Half(job, by_item, item_edges, user_edges)
        )
