"""From events to each user's items, and from those to what the solver takes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from harpist import Job
from harpist.algorithms.recommenders.als.events import Events
from harpist.algorithms.recommenders.ids import run_of
from harpist.algorithms.recommenders.pairs import Halves, Triples, rows_of


class Edges(NamedTuple):
    """Where the users' and the items' numbers are cut among the workers."""

    users: np.ndarray
    items: np.ndarray


class Clicks(NamedTuple):
    """What this worker's users have clicked or bought, and not returned."""

    users: np.ndarray  # Their numbers, which follow one another.
    weights: csr_array  # A row for each, with the summed weight of each of its items.
    times: np.ndarray | None  # For each entry, the time of its latest event.

    def triples(self) -> Triples:
        """List the entries."""
        users = np.repeat(self.users, np.diff(self.weights.indptr))
        return Triples(users, self.weights.indices, self.weights.data)

    def where(self, is_kept: np.ndarray) -> "Clicks":
        """Keep some of the entries."""
        if is_kept.all():
            return self
        old = self.weights
        offsets = np.concatenate([[0], is_kept.cumsum()])[old.indptr].astype(old.indptr.dtype)
        weights = csr_array((old.data[is_kept], old.indices[is_kept], offsets), old.shape)
        return Clicks(self.users, weights, None if self.times is None else self.times[is_kept])

    def places_of(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Find the entry of each pair of these users, or -1 if there is none."""
        mine, wanted = _keys(*self.triples()[:2]), _keys(users, items)
        places = np.searchsorted(mine, wanted)
        return np.where(np.append(mine, -1)[places] == wanted, places, -1)

    def of_users_in(self, earlier: "Clicks") -> "Clicks":
        """Keep the entries of the users who have earlier ones."""
        is_known = np.diff(earlier.weights.indptr) > 0
        return self.where(np.repeat(is_known, np.diff(self.weights.indptr)))

    def new_after(self, earlier: "Clicks") -> "Clicks":
        """Keep the entries that are not among earlier ones."""
        return self.where(earlier.places_of(*self.triples()[:2]) < 0)


def with_their_users(job: Job, events: Events, edges: Edges) -> Events:
    """Send events that have times to the workers that hold their users."""
    if job.size == 1:
        return events
    return Events(*job.regroup_rows(*events, owner=lambda users: run_of(edges.users, users)))


def summed(job: Job, events: Events, edges: Edges, width: int | None = None) -> Clicks:
    """Add up the events of each pair, on the worker that holds its user."""
    users, width = np.arange(*edges.users[job.rank : job.rank + 2]), width or int(edges.items[-1])
    if events.times is None:
        weights = rows_of(job, edges.users, *events[:3], width)
        weights.sum_duplicates()
        return Clicks(users, weights, None).where(weights.data > 0)
    events = with_their_users(job, events, edges)
    keys = _keys(events.users, events.items)
    order = np.argsort(keys, kind="stable")
    events, is_first = events.where(order), np.diff(keys[order], prepend=-1) > 0
    assert events.times is not None
    pairs, starts = is_first.cumsum() - 1, np.flatnonzero(is_first)
    totals = np.bincount(pairs, events.weights) + _unmatched(pairs, events.weights, events.times)
    latest = np.maximum.reduceat(np.where(events.weights > 0, events.times, -np.inf), starts)
    offsets = np.append(np.searchsorted(events.users[starts], users), len(starts))
    index = np.int32 if len(starts) < 2**31 else np.int64
    arrays = totals.astype(np.float32), events.items[starts], offsets.astype(index)
    return Clicks(users, csr_array(arrays, (len(users), width)), latest).where(arrays[0] > 0)


def _unmatched(pairs: np.ndarray, weights: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Find how much of each pair was returned before it was bought, as the log began too late.

    Such a return must not take back a later purchase. `pairs` numbers each event's, ascending.
    """
    has_returns = np.bincount(pairs, weights < 0) > 0
    rows, found = np.flatnonzero(has_returns[pairs]), np.zeros(len(has_returns))
    rows = rows[np.lexsort((weights[rows] < 0, times[rows], pairs[rows]))]
    held, last = 0.0, -1
    for pair, weight in zip(pairs[rows].tolist(), weights[rows].tolist(), strict=True):
        held, last = weight + (held if pair == last else 0), pair
        if held < 0:
            found[pair], held = found[pair] - held, 0
    return found


def _keys(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """One number for each pair, in the order of users and then of items."""
    return users.astype(np.int64) << 32 | items


class Problem(NamedTuple):
    """Clicks as confidences, by user and by item."""

    halves: Halves
    alpha: float
    usual_l2: float
    weight_scale: float  # What turns log(1 + weight) into w, whose mean is 1.

    @staticmethod
    def of(
        job: Job, clicks: Clicks, edges: Edges, alpha: float | None, fading: np.ndarray | None
    ) -> "Problem":
        """Arrange some clicks. `fading` says how much each still counts."""
        seen = clicks.weights
        weights = np.log1p(seen.data)
        if fading is not None:
            weights *= fading
        count, total = job.allreduce((seen.nnz, float(weights.sum(dtype=np.float64))))
        alpha, l2 = usual_settings(max(1, count), int(edges.users[-1]), int(edges.items[-1]), alpha)
        scale = count / total if total else 1.0
        weights *= np.float32(alpha * scale)
        weighed = csr_array((weights, seen.indices, seen.indptr), seen.shape)
        return Problem(Halves.of(job, weighed, *edges), alpha, l2, scale)


def usual_settings(pairs: int, users: int, items: int, alpha: float | None) -> tuple[float, float]:
    """Return alpha, unless it is given, and the penalty that goes with it.

    The fewer clicks a user has, the more each must weigh. The penalty removes the directions whose
    singular values are below it, so it follows the largest that random clicks would have.
    """
    alpha = alpha or float(np.clip(2000 * users / pairs, 10, 80))
    # In a small table, most cells may be clicks, and then little of it is noise.
    density = pairs / (users * items)
    noise = (density * (1 - density) ** 2) ** 0.5 * (users**0.5 + items**0.5)
    return alpha, max(0.1, 1.3 * noise * alpha**0.5)
