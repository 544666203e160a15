"""The two ways in which workers share the items' factors. Users' factors never move."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from harpist import Job, Table
from harpist.algorithms.recommenders.mf import factors
from harpist.algorithms.recommenders.mf.blocks import Blocks
from harpist.algorithms.recommenders.mf.kernels import Factors
from harpist.algorithms.recommenders.mf.layout import Layout
from harpist.algorithms.recommenders.mf.recipe import Recipe
from harpist.algorithms.recommenders.mf.settings import MfSettings
from harpist.kernels.threads import ThreadPool
from harpist.spill import read_ahead

Visit = Callable[[np.ndarray, Factors], float]  # Takes a block and its items; gives squared errors.

_MERGES = 8  # In an epoch of averaging.


class Rotation:
    """Passes slices of the items around the workers, as Harp does.

    Each item's row is at one worker at a time, so every step starts from its latest value.
    """

    def __init__(
        self, job: Job, layout: Layout, prior_count: float, settings: MfSettings, recipe: Recipe
    ) -> None:
        self._job, self._layout, self._threads = job, layout, ThreadPool(job.threads)
        self._slices = Table(combiner="concat")  # A slice is a list of `Factors`, one a thread.
        for slice in layout.own_slices:
            self._slices[slice] = [
                factors.initial(
                    job.random("group", g),
                    layout.item_counts[layout.groups[g]],
                    prior_count,
                    settings,
                    recipe,
                )
                for g in self._groups(slice)
            ]

    def train(self, blocks: Blocks, visit: Visit) -> float:
        """Visit every block once, and return the sum of squared errors on all workers."""
        job, squares = self._job, 0.0
        random = job.random(job.rank)
        for slice in job.rotation(self._slices):
            order = random.permutation(len(blocks)).tolist()
            work = partial(self._work, blocks, order, visit, self._groups(slice.id), slice.data)
            squares += sum(map(sum, self._threads.rounds(work)))
        return job.allreduce(squares)

    measure = train

    def take(self) -> Table:
        """Return this worker's part of the items' rows, for a checkpoint or the result."""
        return factors.as_table(self._parts())

    def restore(self, table: Table) -> None:
        """Load this worker's rows from a checkpoint's table."""
        factors.fill(self._parts(), table)

    def _work(
        self,
        blocks: Blocks,
        order: list[int],
        visit: Visit,
        groups: range,
        items: list[Factors],
        thread: int,
        turn: int,
    ) -> float:
        """Visit one thread's blocks of one group of items, and sum their squared errors."""
        mine = [blocks[b][groups[turn]] for b in order if b % self._job.threads == thread]
        return sum(visit(block, items[turn]) for block in read_ahead(mine))

    def _groups(self, slice: int) -> range:
        """Return the numbers of the groups in a slice."""
        return range(slice * self._job.threads, (slice + 1) * self._job.threads)

    def _parts(self) -> list[tuple[np.ndarray, Factors]]:
        """List the item numbers and the factors of each group that is at this worker."""
        return [
            (self._layout.groups[group], part)
            for slice, parts in self._slices
            for group, part in zip(self._groups(slice), parts, strict=True)
        ]


class Averaging:
    """Trains a copy of all items in every thread, and averages the copies, as GLADE does."""

    def __init__(
        self, job: Job, layout: Layout, prior_count: float, settings: MfSettings, recipe: Recipe
    ) -> None:
        self._job, [self._numbers] = job, layout.groups
        counts = layout.item_counts[self._numbers]
        self._items = factors.initial(job.random("group", 0), counts, prior_count, settings, recipe)

    def train(self, blocks: Blocks, visit: Visit) -> float:
        """Train on every block once, and return the sum of squared errors on all workers."""
        job, squares = self._job, 0.0
        order = job.random(job.rank).permutation(len(blocks)).tolist()
        for share in np.array_split(order, _MERGES):
            merged = job.aggregate(_Training(self._items, visit), _read(blocks, share.tolist()))
            self._items, squares = merged.items, squares + merged.squares
        return squares

    def measure(self, blocks: Blocks, visit: Visit) -> float:
        """Visit every block without copying the items, and sum all workers' squared errors."""
        everything = _read(blocks, range(len(blocks)))
        return self._job.allreduce(sum(visit(block, self._items) for block in everything))

    def take(self) -> Table:
        """Return this worker's part of the items' rows, for a checkpoint or the result."""
        mine = slice(self._job.rank, None, self._job.size)
        return factors.as_table([(self._numbers[mine], Factors(*(a[mine] for a in self._items)))])

    def restore(self, table: Table) -> None:
        """Load all items' rows from the workers' parts of a checkpoint's table."""
        factors.fill([(self._numbers, self._items)], self._job.allgather(table))


class _Copy:
    """One thread's copy of the items, with each row's count of ratings and the squared errors."""

    def __init__(self, items: Factors) -> None:
        self.items = Factors(items.vectors.copy(), items.terms.copy())
        self.touches, self.squares = np.zeros(len(items.vectors), np.int64), 0.0


class _Training:
    """The aggregate that trains copies. In the average, a row weighs by its count of ratings."""

    def __init__(self, items: Factors, visit: Visit) -> None:
        self._items, self._visit = items, visit

    def init(self) -> _Copy:
        return _Copy(self._items)

    def accumulate(self, copy: _Copy, block: np.ndarray) -> None:
        copy.squares += self._visit(block, copy.items)
        np.add.at(copy.touches, block["item"], 1)

    @np.errstate(all="ignore")  # Divergence is reported at the epoch's end.
    def merge(self, left: _Copy, right: _Copy) -> None:
        left.touches += right.touches
        left.squares += right.squares
        weights = (right.touches / np.maximum(left.touches, 1)).astype(np.float32)[:, None]
        for ours, theirs in zip(left.items, right.items, strict=True):
            ours += weights * (theirs - ours)

    def terminate(self, copy: _Copy) -> _Copy:
        return copy


def _read(blocks: Blocks, buckets: Sequence[int]) -> Iterator[np.ndarray]:
    """Yield the one block of each of these buckets."""
    return read_ahead([blocks[bucket][0] for bucket in buckets])
