"""A factorisation's files, in the units of the user's ratings."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array

from harpist import Dense, Job, Numbering, Outputs, Sparse, Table
from harpist.algorithms.sgd import rating_checks
from harpist.algorithms.sgd.mf.blocks import Blocks
from harpist.algorithms.sgd.mf.kernels import RATING
from harpist.algorithms.sgd.mf.layout import Layout
from harpist.algorithms.sgd.mf.reading import Scale
from harpist.spill import SpillStore, Stored, read_ahead


def of_side(job: Job, side: str, ids: Numbering, table: Table, rank: int, scale: Scale) -> Outputs:
    """Return the users' or the items' ids, biases and factors. Rescales `table` in place."""
    known = np.searchsorted(table.ids, len(ids))
    numbers = table.ids[:known]
    vectors = table.rows[:known, 1 : rank + 1]
    biases = np.zeros(len(ids))
    biases[numbers] = table.rows[:known, 0] * scale.deviation
    vectors *= np.float32(scale.deviation**0.5)
    return {
        f"{side}s": ids.per_id(bias=job.allreduce(biases), ratings=ids.counts),
        f"{side}_factors": Dense(vectors, numbers),
        f"{side}_count": len(ids),
    }


def of_pairs(
    job: Job, layout: Layout, sets: tuple[Blocks, Blocks], tests: Blocks | None, store: SpillStore
) -> Outputs:
    """Return the matrix of who rated what, to be written a bucket at a time, and its counts.

    Each bucket is also compared with the test's, to warn of pairs that are in both.
    """
    buckets = layout.buckets[layout.own_users[layout.own_users < len(layout.users)]] // job.size
    edges = np.searchsorted(buckets, np.arange(len(sets[0]) + 1)).tolist()
    groups = [members.astype(np.int32) for members in layout.groups]
    kept, distinct, shared, examples = [], 0, 0, list[tuple[int, int]]()
    for bucket, (first, stop) in enumerate(pairwise(edges)):
        own_users, shape = layout.own_users[first:stop], (stop - first, len(layout.items))
        users, items = _pairs(sets[0][bucket] + sets[1][bucket], groups * 2, first)
        matrix = coo_array((np.ones(len(users), bool), (users, items)), shape).tocsr()
        kept.append(store.keep((matrix, own_users)))
        distinct += matrix.nnz
        if tests:
            users, items = _pairs(tests[bucket], groups, first)
            is_known = (users < shape[0]) & (items < shape[1])
            places = users[is_known], items[is_known]
            tested = coo_array((np.ones(is_known.sum(), np.int32), places), shape)
            count, example = rating_checks.shared_pairs(matrix, tested, own_users)
            shared, examples = shared + count, examples or example

    def rounds() -> Iterator[Sparse]:
        return (Sparse(*rows) for rows in read_ahead(kept))

    if repeated := layout.ratings - job.allreduce(distinct):
        job.note(
            f"Ratings that repeat an earlier user and item: {repeated:,}. Each was trained on."
        )
    if tests and (shared := job.allreduce(shared)):
        total = job.allreduce(sum(b.size for row in tests for b in row)) // RATING.itemsize
        user, item = min(pair for pairs in job.allgather(examples) for pair in pairs)
        ids = _id(job, layout.users, user), _id(job, layout.items, item)
        rating_checks.note_overlap(job, shared, total, *ids, is_exact=True)
    return {"rated": rounds(), "ratings": layout.ratings, "repeated_pairs": repeated}


def _pairs(
    blocks: list[Stored[np.ndarray]], groups: list[np.ndarray], first_user: int
) -> tuple[np.ndarray, np.ndarray]:
    """List the users, counted from the bucket's first, and the items of a bucket's ratings."""
    ratings = list(read_ahead(blocks))
    users = np.concatenate([block["user"] for block in ratings]) - first_user
    return users, np.concatenate([g.take(b["item"]) for g, b in zip(groups, ratings, strict=True)])


def _id(job: Job, ids: Numbering, number: int) -> str:
    """Fetch the id that has a number from the worker that holds it."""
    mine = ids.per_id()
    return str(np.concatenate(job.allgather(mine["id"][mine.order == number]))[0])
