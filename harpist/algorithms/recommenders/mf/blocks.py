"""Regroups ratings by user, and sorts each bucket into blocks of one group of items."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from harpist import Job
from harpist.algorithms.recommenders.ids import run_of
from harpist.algorithms.recommenders.mf.kernels import RATING
from harpist.algorithms.recommenders.mf.layout import Layout
from harpist.algorithms.recommenders.pairs import holdout_seed
from harpist.algorithms.recommenders.reading import Parsed, Scale
from harpist.kernels.grouping import grouped
from harpist.kernels.random import seeds
from harpist.kernels.threads import ThreadPool
from harpist.learn.splits import at_random
from harpist.spill import Space, SpillStore, Stored, read_ahead

_BATCH_BYTES = 1 << 21


class Blocks(NamedTuple):
    """This worker's ratings, by bucket and then by group.

    A rating holds the position of its user's row of factors, and that of its item's in the group.
    """

    edges: np.ndarray  # Bucket b's block of group g lies from edges[b, g] to edges[b, g + 1],
    whole: np.ndarray | None  # in this array of RATING. If memory is limited,
    stored: list[list[Stored[np.ndarray]]]  # each block is stored by itself instead.

    @property
    def size(self) -> int:
        """The number of ratings."""
        return int((self.edges[:, -1] - self.edges[:, 0]).sum())

    def read(self, buckets: Sequence[int], groups: Sequence[int]) -> Iterator[np.ndarray]:
        """Yield each of these buckets' blocks of these groups."""
        places, whole, edges = product(buckets, groups), self.whole, self.edges
        if whole is None:
            return read_ahead([self.stored[bucket][group] for bucket, group in places])
        return (whole[edges[bucket, group] : edges[bucket, group + 1]] for bucket, group in places)

    def joined(self, held_out: "Blocks") -> "Blocks":
        """Add the held-out ratings as further buckets, which fall to the same threads."""
        edges = np.vstack([self.edges, held_out.edges])
        return Blocks(edges, self.whole, self.stored + held_out.stored)


def into_blocks(
    job: Job, parsed: Parsed, layout: Layout, scale: Scale, store: SpillStore, holdout: float = 0
) -> tuple[Blocks, Blocks]:
    """Return the blocks to train on, and those of the `holdout` share. Empties `parsed.chunks`."""
    groups, tiles = layout.group_count, layout.group_count * layout.tiles_a_group
    whole, buckets = _regrouped(job, parsed, layout, scale, store.staging())
    seed, states = holdout_seed(job), seeds(job.random("tiles", job.rank), len(buckets))
    shifts = layout.edges[job.rank : -1 : job.size] - layout.own_edges[:-1]

    def sort(bucket: int) -> tuple[np.ndarray, np.ndarray]:
        ratings = buckets[bucket].read().view(RATING)
        keys = layout.tiles_of(ratings["user"], ratings["item"])
        if holdout:
            keys[at_random(seed, holdout, ratings["user"], ratings["item"])] += tiles
        ratings["user"] -= int(shifts[bucket])  # From a user's number to its row here.
        ratings["item"] = layout.grid.rows.take(ratings["item"])
        in_order, edges = grouped(ratings, keys, 2 * tiles, states[bucket] | np.uint64(1))
        ratings.view(np.uint8)[:] = in_order.view(np.uint8)
        return ratings, edges[:: layout.tiles_a_group]

    edges, stored, start = np.empty((len(buckets), 2 * groups + 1), np.int64), [], 0
    for bucket, (ratings, own) in enumerate(
        ThreadPool(job.threads).stream(sort, range(len(edges)))
    ):
        edges[bucket], start = start + own, start + len(ratings)
        if whole is None:
            stored.append([store.keep(block) for block in np.split(ratings, own[1:-1])])
    return (
        Blocks(edges[:, : groups + 1].copy(), whole, [blocks[:groups] for blocks in stored]),
        Blocks(edges[:, groups:].copy(), whole, [blocks[groups:] for blocks in stored]),
    )


def _regrouped(
    job: Job, parsed: Parsed, layout: Layout, scale: Scale, staging: SpillStore
) -> tuple[np.ndarray | None, list[Space]]:
    """Send each rating to its user's worker. Returns the array of `Blocks`, and its buckets."""
    users = layout.users.of(parsed.users).astype(np.int32)
    items = layout.items.of(parsed.items).astype(np.int32)
    count, each = layout.bucket_count, layout.bucket_count // job.size
    turn, owner = np.divmod(run_of(layout.edges, users), job.size)
    slots = (owner * each + turn).astype(np.int32)  # Buckets, numbered worker by worker.
    sizes = job.reduce_scatter(np.bincount(slots, parsed.users.counts, count).astype(np.int64))
    pool = ThreadPool(job.threads)
    if staging.limit < np.inf:
        whole, buckets = None, [staging.space(RATING.itemsize * n) for n in sizes.tolist()]
    else:
        whole = np.empty(sizes.sum(), RATING)
        pool.runs(lambda run: whole[run].view(np.uint8).fill(0), len(whole))  # Maps its pages.
        buckets = [Space(part.view(np.uint8)) for part in np.split(whole, sizes.cumsum()[:-1])]

    def by_worker(batch: list[Stored]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        nothing = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)
        columns = zip(nothing, *(chunk.get() for chunk in batch), strict=True)
        user_codes, item_codes, values = map(np.concatenate, columns)
        ratings = np.empty(len(values), RATING)
        ratings["user"], ratings["item"] = users.take(user_codes), items.take(item_codes)
        ratings["value"] = scale.standardised(values)
        ratings, edges = grouped(ratings, slots.take(user_codes), count)
        return {
            rank: (ratings[start:stop], edges[rank * each : (rank + 1) * each + 1] - start)
            for rank, (start, stop) in enumerate(pairwise(edges[::each].tolist()))
            if start < stop
        }

    for outgoing in pool.stream(by_worker, _batches(job, parsed.chunks)):
        for arrived, cut in job.exchange(outgoing).values():
            for bucket in np.flatnonzero(np.diff(cut)).tolist():
                buckets[bucket].append(arrived[cut[bucket] : cut[bucket + 1]])
    return whole, buckets


def _batches(job: Job, chunks: list[Stored]) -> Iterator[list[Stored]]:
    """Take the chunks out of their list, in equally many batches on every worker."""
    batches: list[list[Stored]] = []
    size = _BATCH_BYTES
    for chunk in chunks:
        if size >= _BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(chunk)
        size += chunk.size
    chunks.clear()
    batches.reverse()
    return (batches.pop() if batches else [] for _ in range(job.allreduce(len(batches), "max")))
