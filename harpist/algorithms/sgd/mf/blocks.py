"""Regroups ratings by user, and sorts each bucket into blocks of one group of items."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from harpist import Job
from harpist.algorithms.sgd.mf.kernels import RATING
from harpist.algorithms.sgd.mf.layout import Layout
from harpist.algorithms.sgd.mf.reading import Parsed, Scale
from harpist.kernels.dealing import uniform_draws
from harpist.kernels.grouping import grouped
from harpist.kernels.random import seeds
from harpist.spill import Space, SpillStore, Stored

Blocks = list[list[Stored]]  # By this worker's bucket, then by group. A rating names its two rows.

_BATCH_BYTES = 1 << 21


def into_blocks(
    job: Job, parsed: Parsed, layout: Layout, scale: Scale, store: SpillStore, holdout: float = 0
) -> tuple[Blocks, Blocks]:
    """Those that are not held out, and those that are. Uses up the parsed chunks."""
    groups, tiles = len(layout.groups), len(layout.groups) * layout.tiles_a_group
    user_rows = np.zeros(len(layout.buckets), np.int32)
    user_rows[layout.own_users] = np.arange(len(layout.own_users))
    salt, random = int(seeds(job.random("holdout"), 1)[0]), job.random("tiles", job.rank)

    kept, held_out = [], []
    buckets = _regrouped(job, parsed, layout, scale, store.staging())
    while buckets:
        ratings = buckets.pop(0).read().view(RATING)
        keys = layout.item_tiles.take(ratings["item"])
        if holdout:
            keys[uniform_draws(salt, ratings["user"], ratings["item"]) < holdout] += tiles
        ratings["user"] = user_rows.take(ratings["user"])
        ratings["item"] = layout.item_rows.take(ratings["item"])
        ratings, edges = grouped(ratings, keys, 2 * tiles, seeds(random, 1)[0] | np.uint64(1))
        blocks = [store.keep(b) for b in np.split(ratings, edges[:: layout.tiles_a_group][1:-1])]
        kept.append(blocks[:groups])
        held_out.append(blocks[groups:])
    return kept, held_out


def _regrouped(
    job: Job, parsed: Parsed, layout: Layout, scale: Scale, staging: SpillStore
) -> list[Space]:
    """Each own bucket's ratings, by the numbers of their users and items."""
    users = layout.users.of(parsed.users).astype(np.int32)
    items = layout.items.of(parsed.items).astype(np.int32)
    count, each = layout.bucket_count, layout.bucket_count // job.size
    turn, owner = np.divmod(layout.buckets[users], job.size)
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
        outgoing = {r: (ratings[cut[0] : cut[-1]], cut - cut[0]) for r, cut in enumerate(cuts)}
        for arrived, cut in job.exchange(outgoing).values():
            for bucket in np.flatnonzero(np.diff(cut)).tolist():
                buckets[bucket].append(arrived[cut[bucket] : cut[bucket + 1]])
    return buckets


def _batches(job: Job, chunks: list[Stored]) -> Iterator[Any]:
    """Equally many on every worker."""
    nothing = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)
    chunks.reverse()
    while job.allreduce(len(chunks)):
        batch, size = [nothing], 0
        while chunks and size < _BATCH_BYTES:
            size += chunks[-1].size
            batch.append(chunks.pop().get())
        yield map(np.concatenate, zip(*batch, strict=True))
