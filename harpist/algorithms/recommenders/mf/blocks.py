"""Regroups ratings by user, and sorts each bucket into blocks of one group of items."""

from collections.abc import Iterator

import numpy as np

from harpist import Job
from harpist.algorithms.recommenders.ids import run_of
from harpist.algorithms.recommenders.mf.kernels import RATING
from harpist.algorithms.recommenders.mf.layout import Layout
from harpist.algorithms.recommenders.pairs import holdout_seed
from harpist.algorithms.recommenders.reading import Parsed, Scale
from harpist.kernels.grouping import grouped
from harpist.kernels.random import seeds
from harpist.learn.splits import at_random
from harpist.spill import Space, SpillStore, Stored

# Arrays of RATING, by this worker's bucket and then by group. A rating holds the positions of its
# user's and its item's rows of factors.
Blocks = list[list[Stored[np.ndarray]]]

_BATCH_BYTES = 1 << 21


def into_blocks(
    job: Job, parsed: Parsed, layout: Layout, scale: Scale, store: SpillStore, holdout: float = 0
) -> tuple[Blocks, Blocks]:
    """Return the blocks to train on, and those of the `holdout` share. Empties `parsed.chunks`."""
    groups, tiles = len(layout.groups), len(layout.groups) * layout.tiles_a_group
    seed, random = holdout_seed(job), job.random("tiles", job.rank)

    kept, held_out = [], []
    buckets = _regrouped(job, parsed, layout, scale, store.staging())
    shifts = layout.edges[job.rank : -1 : job.size] - layout.own_edges[:-1]
    for shift in shifts.tolist():  # From a user's number to its row here.
        ratings = buckets.pop(0).read().view(RATING)
        keys = layout.item_tiles.take(ratings["item"])
        if holdout:
            keys[at_random(seed, holdout, ratings["user"], ratings["item"])] += tiles
        ratings["user"] -= shift
        ratings["item"] = layout.item_rows.take(ratings["item"])
        ratings, edges = grouped(ratings, keys, 2 * tiles, seeds(random, 1)[0] | np.uint64(1))
        blocks = [store.keep(b) for b in np.split(ratings, edges[:: layout.tiles_a_group][1:-1])]
        kept.append(blocks[:groups])
        held_out.append(blocks[groups:])
    return kept, held_out


def _regrouped(
    job: Job, parsed: Parsed, layout: Layout, scale: Scale, staging: SpillStore
) -> list[Space]:
    """Send each rating to its user's worker, and return the ratings of each bucket here."""
    users = layout.users.of(parsed.users).astype(np.int32)
    items = layout.items.of(parsed.items).astype(np.int32)
    count, each = layout.bucket_count, layout.bucket_count // job.size
    turn, owner = np.divmod(run_of(layout.edges, users), job.size)
    slots = (owner * each + turn).astype(np.int32)  # Buckets, numbered worker by worker.
    sizes = job.allreduce(np.bincount(slots, parsed.users.counts, count).astype(np.int64))
    buckets = [
        staging.space(RATING.itemsize * n) for n in sizes.reshape(-1, each)[job.rank].tolist()
    ]

    for user_codes, item_codes, values in _batches(job, parsed.chunks):
        ratings = np.empty(len(values), RATING)
        ratings["user"], ratings["item"] = users.take(user_codes), items.take(item_codes)
        ratings["value"] = scale.standardised(values)
        ratings, edges = grouped(ratings, slots.take(user_codes), count)
        cuts = [edges[rank * each : (rank + 1) * each + 1] for rank in range(job.size)]
        outgoing = {
            r: (ratings[cut[0] : cut[-1]], cut - cut[0])
            for r, cut in enumerate(cuts)
            if cut[0] < cut[-1]
        }
        for arrived, cut in job.exchange(outgoing).values():
            for bucket in np.flatnonzero(np.diff(cut)).tolist():
                buckets[bucket].append(arrived[cut[bucket] : cut[bucket + 1]])
    return buckets


def _batches(job: Job, chunks: list[Stored]) -> Iterator[Iterator[np.ndarray]]:
    """Yield batches of user codes, item codes and values, equally many on every worker."""
    no_ratings = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)
    chunks.reverse()
    while job.allreduce(len(chunks)):
        batch, size = [no_ratings], 0
        while chunks and size < _BATCH_BYTES:
            size += chunks[-1].size
            batch.append(chunks.pop().get())
        yield map(np.concatenate, zip(*batch, strict=True))
