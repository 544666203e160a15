"""A worker's rows in blocks: one for each thread, or more where they do not fit in memory."""

import math
from collections.abc import Iterator

import numpy as np

from harpist.kernels.threads import ThreadPool
from harpist.spill import SpillStore

_FEWEST_ROWS = 1024  # That are worth a block.


class Blocks:
    """So many `rows` that take `size` bytes. The threads work through them a group at a time."""

    def __init__(self, pool: ThreadPool, rows: int, store: SpillStore, size: float = 0) -> None:
        self.team, self.threads, self.store = pool.team, pool.threads, store
        self.builders = max(1, min(pool.threads, rows // _FEWEST_ROWS))
        most = max(1, rows // (self.builders * _FEWEST_ROWS))
        self.groups = min(most, max(1, math.ceil(size / max(store.limit, 1))))
        self.count = self.builders * self.groups
        self.edges = np.arange(self.count + 1) * rows // self.count

    def __iter__(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each group's blocks and their edges, and then free what it read from disk."""
        for first in range(0, self.count, self.builders):
            end = first + self.builders
            yield slice(first, end), self.edges[first : end + 1]
            self.store.release()
