"""Where the factors lie: users in buckets that stay put, and items in groups that may travel."""

import numpy as np

from harpist import Job, Numbering
from harpist.algorithms.recommenders.ids import counts_table, cut_evenly
from harpist.kernels.dealing import deal_by_weight
from harpist.learn.sharing.grid import Grid
from harpist.learn.sharing.nomad import SLICES_A_NOMAD

SLICES_A_WORKER = 2  # One is trained while the other travels.
_BUCKET_BYTES = 1 << 18  # Of users' factors, on average, so that they stay in the cache.
_BUCKET_RATINGS = 1 << 20  # A bucket is sorted in memory.
_FEWEST_BUCKETS = 8  # For each thread, so that there is an order to shuffle.
_TILE_ITEMS = 64  # A block's ratings are sorted by tile, a run of items that fits the cache.


class Layout:
    """Which worker and thread hold each user's and each item's factors.

    A bucket is a run of users, and the buckets are dealt to the workers in turn. Buckets have about
    equally many ratings, and so have the groups of items. A slice of the items is a group for each
    thread. Each side has one more row than it has ids, which is zero and stands for unknown ids.
    """

    def __init__(self, job: Job, users: Numbering, items: Numbering, width: int, sync: str) -> None:
        self.users, self.items = users, items
        self.item_counts = np.append(items.counts, 0)
        self.ratings = int(items.counts.sum())

        each = _slices_a_worker(job, sync)
        self.own_slices = range(job.rank * each, (job.rank + 1) * each)
        count, threads = (1, 1) if sync == "average" else (job.size * each, job.threads)
        order = job.random("items").permutation(len(items) + 1)  # Spreads out popular items.
        slices = deal_by_weight(self.item_counts, count)
        self.grid = grid = Grid(self.item_counts, slices, count, order, job.size, threads)
        self.group_count = count * grid.threads
        self.tiles_a_group = int(grid.rows.max()) // _TILE_ITEMS + 1
        self._tiles = (grid.groups * self.tiles_a_group + grid.rows // _TILE_ITEMS).astype(np.int32)

        all_threads = job.size * (job.threads if sync == "average" else grid.threads)
        wanted = max(4 * width * len(users) // _BUCKET_BYTES, self.ratings // _BUCKET_RATINGS)
        self.bucket_count = all_threads * max(_FEWEST_BUCKETS, wanted // all_threads + 1)
        self.edges = cut_evenly(job, users, self.bucket_count)
        self.edges[-1] += 1
        starts, stops = self.edges[job.rank : -1 : job.size], self.edges[job.rank + 1 :: job.size]
        self.own_users = np.concatenate([*map(np.arange, starts, stops)])
        self.own_edges = np.concatenate([[0], np.cumsum(stops - starts)])  # Among `own_users`.
        self.user_counts = job.pull(self.own_users, counts_table(users), default=0).rows

    def tiles_of(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Find the tile of each rating. Its user decides among the copies of a popular item."""
        tiles, grid = self._tiles.take(items), self.grid
        if grid.is_copied.any():
            tiles += grid.is_copied.take(items) * (users % grid.threads * self.tiles_a_group)
        return tiles


def _slices_a_worker(job: Job, sync: str) -> int:
    """Choose how many slices of the items are at home on each worker."""
    return 1 if job.size == 1 else SLICES_A_NOMAD if sync == "nomad" else SLICES_A_WORKER
