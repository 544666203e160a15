"""Scores a model on test pairs: how many of each user's it lists at the top, beside popularity."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from harpist import Job, Names, Numbering, Table
from harpist.algorithms.recommenders import rating_checks
from harpist.algorithms.recommenders.fitted import Rows
from harpist.algorithms.recommenders.ids import id_of
from harpist.algorithms.recommenders.pairs import Triples
from harpist.learn.nearest import Ranker
from harpist.learn.pairs.ids import IdNumbering
from harpist.learn.spelling import spelled

Seen = Iterable[tuple[csr_array, np.ndarray]]  # Batches of who rated what, with the users' numbers.

_BATCH = 4096  # Users that a thread takes at a time.


class _Lists(NamedTuple):
    """One way to rank the items: by their biases plus the products of two sides' factors."""

    users: np.ndarray
    items: np.ndarray
    biases: np.ndarray
    is_offered: np.ndarray


def with_their_users(job: Job, test: Triples, users: np.ndarray, count: int) -> Triples:
    """Send the ratings of known users to the workers that hold those, out of `count` in all."""
    test = test.where(test.users < count)
    owners = job.pull(test.users, Table.from_rows(users, np.full(len(users), job.rank)))
    ranks = owners.rows[np.searchsorted(owners.ids, test.users)].astype(np.int64)
    return Triples(*job.regroup_rows(ranks, *test)[1:])


def ranking_scores(
    job: Job,
    users: Rows,
    items: Rows,
    seen: Seen,
    test: Triples,
    top: int,
    fewest: int = 1,
    recent: np.ndarray | None = None,
) -> dict[str, float]:
    """Return the mean recall and nDCG of the model and of popularity, and the users scored.

    `test` has the ratings of this worker's users, and `items` all the items. One with fewer than
    `fewest` ratings is not offered. `recent` has each item's users of lately.
    """
    lists = {"": _Lists(users.factors, items.factors, items.biases, items.counts >= fewest)}
    for prefix, counts in {"popular_": items.counts, "recent_": recent}.items():
        if counts is not None:
            lists[prefix] = _Lists(users.factors[:, :0], items.factors[:, :0], counts, counts > 0)
    gains = _user_gains(job, users.numbers, [*lists.values()], seen, test, top)
    count, totals = job.allreduce(len(gains)), job.allreduce(gains.sum(axis=0))
    names = [f"{prefix}{score}" for prefix in lists for score in ("recall", "ndcg")]
    means = {name: total / count for name, total in zip(names, totals, strict=True) if count}
    return means | {"users": count}


def recalls(job: Job, users: Rows, items: Rows, seen: Seen, test: Triples, top: int) -> np.ndarray:
    """Return the recall of each of this worker's users in `test`."""
    lists = _Lists(users.factors, items.factors, items.biases, items.counts > 0)
    return _user_gains(job, users.numbers, [lists], seen, test, top)[:, 0]


def _user_gains(
    job: Job, users: np.ndarray, lists: list[_Lists], seen: Seen, test: Triples, top: int
) -> np.ndarray:
    """Return a row for each tested user, with a recall and an nDCG for each kind of list."""
    rankers = [Ranker(it.items, it.biases, np.flatnonzero(it.is_offered)) for it in lists]
    wanted = _matrix(test, users, (count := len(lists[0].items)) + 1)
    wanted.data[wanted.indices < count] = 1  # Unknown items stay apart, as misses.

    def scored(batch: tuple[csr_array, np.ndarray]) -> np.ndarray:
        rated, rows = batch
        found = (r.best(it.users[rows], top, rated) for r, it in zip(rankers, lists, strict=True))
        return np.hstack([_gains(*best, wanted[rows], top) for best in found])

    def batches() -> Iterable[tuple[csr_array, np.ndarray]]:
        for rated, numbers in seen:
            rows = np.searchsorted(users, numbers)
            tested = np.flatnonzero(np.diff(wanted.indptr)[rows])
            for start in range(0, len(tested), _BATCH):
                yield rated[tested[start : start + _BATCH]], rows[tested[start : start + _BATCH]]

    return np.concatenate([np.empty((0, 2 * len(lists))), *job.map(scored, batches())])


def note_overlap(
    job: Job, seen: Seen, test: Triples, total: int, users: Numbering, items: Numbering
) -> None:
    """Warn of test pairs that were trained on. `test` has the ratings of this worker's users."""
    test = test.where(test.items < len(items))
    test, count, examples = (
        test.where(np.argsort(test.users, kind="stable")),
        0,
        list[tuple[int, int]](),
    )
    for rated, numbers in seen:
        if len(numbers):
            span = slice(*np.searchsorted(test.users, [numbers[0], numbers[-1] + 1]))
            tested = _matrix(test.where(span), numbers, len(items))  # type: ignore[arg-type]
            shared, example = rating_checks.shared_pairs(rated, tested, numbers)
            count, examples = count + shared, [*examples, *example]
    if count := job.allreduce(count):
        user, item = min(job.allreduce(sorted(examples)[:1], "concat"))
        ids = id_of(job, users, user), id_of(job, items, item)
        rating_checks.note_overlap(job, count, total, *ids, is_exact=True)


def count_unknown(
    job: Job,
    test_users: Names,
    test_items: Names,
    users: Numbering,
    items: Numbering,
    consequence: str,
) -> dict[str, int]:
    """Count and note the test's users and items that were not in training."""
    sides = {"user": (test_users, users), "item": (test_items, items)}
    counts, parts, unknown = {}, [], {}
    for side, (names, ids) in sides.items():
        is_unknown = ids.of(names) == len(ids)
        texts = np.array(names.texts() if is_unknown.any() else [], object)[
            np.flatnonzero(is_unknown)
        ]
        keys = np.array([*map(spelled, texts)], object) if isinstance(ids, IdNumbering) else texts
        [owned] = job.regroup_rows(keys)  # Several workers may have met the same id.
        count, rows = job.allreduce((len(set(owned)), int(names.counts[is_unknown].sum())))
        counts[f"test_unknown_{side}s"] = count
        parts.append(f"{count:,} of the {side}s (rows: {rows:,})")
        if count:
            unknown[side] = texts.tolist(), ids.per_id()["id"].tolist(), not is_unknown.all()
    if unknown:
        job.note(f"Training lacked {' and '.join(parts)} in --test. {consequence}")
    for side, found in unknown.items():
        rating_checks.note_unknown_ids(job, side, *found)
    return counts


def note_scored(job: Job, scores: dict[str, float]) -> dict[str, float]:
    """Say how many test users `ranking_scores` scored, and return its scores as metrics."""
    job.note(f"Test users whose lists were scored: {scores['users']:,}.")
    return {f"test_{name}": score for name, score in scores.items()}


def _matrix(test: Triples, users: np.ndarray, width: int) -> csr_array:
    """Count the ratings of each pair, in a row for each of these ascending users."""
    places = np.searchsorted(users, test.users), test.items
    return coo_array((np.ones(len(test.users), np.int32), places), (len(users), width)).tocsr()


def _gains(items: np.ndarray, scores: np.ndarray, wanted: csr_array, top: int) -> np.ndarray:
    """Return the recall and the nDCG of each of some users' lists."""
    width, sizes = wanted.shape[1], wanted.sum(axis=1)
    keys = np.repeat(np.arange(len(items)), np.diff(wanted.indptr)) * width + wanted.indices
    listed = np.arange(len(items))[:, None] * width + items
    is_hit = (keys.take(np.searchsorted(keys, listed), mode="clip") == listed) & (scores > -np.inf)
    discounts = 1 / np.log2(2 + np.arange(max(items.shape[1], min(top, sizes.max()))))
    ideal = discounts.cumsum()[np.minimum(sizes, top) - 1]
    gains = is_hit @ discounts[: items.shape[1]]
    return np.column_stack([is_hit.sum(axis=1) / sizes, gains / ideal])
