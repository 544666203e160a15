"""A factorisation's files, in the units of the user's ratings."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array

from harpist import Dense, Job, Numbering, Outputs, Sparse, Table
from harpist.algorithms.sgd.mf.blocks import Blocks
from harpist.algorithms.sgd.mf.layout import Layout
from harpist.algorithms.sgd.mf.reading import Scale
from harpist.spill import SpillStore, read_ahead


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


def of_pairs(job: Job, layout: Layout, sets: tuple[Blocks, Blocks], store: SpillStore) -> Outputs:
    """Return the matrix of who rated what, to be written a bucket at a time, and its counts."""
    buckets = layout.buckets[layout.own_users[layout.own_users < len(layout.users)]] // job.size
    edges = np.searchsorted(buckets, np.arange(len(sets[0]) + 1)).tolist()
    groups = [members.astype(np.int32) for members in layout.groups] * 2
    kept, distinct = [], 0
    for first, stop, *blocks in zip(edges, edges[1:], *sets, strict=False):
        ratings = list(read_ahead(blocks[0] + blocks[1]))
        users = np.concatenate([block["user"] for block in ratings]) - first
        items = np.concatenate([g.take(b["item"]) for g, b in zip(groups, ratings, strict=True)])
        pairs = coo_array(
            (np.ones(len(users), bool), (users, items)), (stop - first, len(layout.items))
        )
        matrix = pairs.tocsr()
        kept.append(store.keep((matrix, layout.own_users[first:stop])))
        distinct += matrix.nnz

    def rounds() -> Iterator[Sparse]:
        return (Sparse(*rows) for rows in read_ahead(kept))

    if repeated := layout.ratings - job.allreduce(distinct):
        job.note(
            f"Ratings that repeat an earlier user and item: {repeated:,}. Each was trained on."
        )
    return {"rated": rounds(), "ratings": layout.ratings, "repeated_pairs": repeated}
