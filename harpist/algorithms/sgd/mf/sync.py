"""The two ways in which workers share the items' factors. Users' factors never move."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from harpist import Job, Table
from harpist.algorithms.sgd.mf import factors
from harpist.algorithms.sgd.mf.blocks import Blocks
from harpist.algorithms.sgd.mf.kernels import Factors
from harpist.algorithms.sgd.mf.layout import Layout
from harpist.algorithms.sgd.mf.settings import Settings
from harpist.algorithms.sgd.schedule import shares
from harpist.kernels.threads import ThreadPool
from harpist.spill import read_ahead

Visit = Callable[[np.ndarray, Factors], float]  # Takes a block and its items; gives squared errors.

_MERGES = 8  # In an epoch of averaging.


class Rotation:
    """Harp's way: each item's row is at one worker at a time, so no step is ever stale."""

    def __init__(self, job: Job, layout: Layout, doubt: float, settings: Settings) -> None:
        self._job, self._layout, self._threads = job, layout, ThreadPool(job.threads)
        self._slices = Table(combiner="concat")  # A slice is a list of `Factors`, one a thread.
        for slice in layout.own_slices:
            self._slices[slice] = [
                factors.initial(
                    job.random("group", g),
                    layout.item_counts[layout.groups[g]],
                    doubt,
                    layout.width,
                    settings,
                )
                for g in self._groups(slice)
            ]

    def train(self, blocks: Blocks, visit: Visit) -> float:
        job, squares = self._job, 0.0
        for slice in job.rotation(self._slices):
            order = job.random(job.rank, slice.id).permutation(len(blocks)).tolist()
            work = partial(self._work, blocks, order, visit, self._groups(slice.id), slice.data)
            squares += sum(map(sum, self._threads.rounds(work)))
        return job.allreduce(squares)

    measure = train

    def take(self) -> Table:
        return factors.as_table(self._parts())

    def restore(self, table: Table) -> None:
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
        mine = [blocks[b][groups[turn]] for b in order if b % self._job.threads == thread]
        return sum(visit(block, items[turn]) for block in read_ahead(mine))

    def _groups(self, slice: int) -> range:
        return range(slice * self._job.threads, (slice + 1) * self._job.threads)

    def _parts(self) -> list[tuple[np.ndarray, Factors]]:
        return [
            (self._layout.groups[group], part)
            for slice, parts in self._slices
            for group, part in zip(self._groups(slice), parts, strict=True)
        ]


class Averaging:
    """GLADE's way: every thread trains a copy of all items, and the copies are averaged."""

    def __init__(self, job: Job, layout: Layout, doubt: float, settings: Settings) -> None:
        self._job, [self._numbers] = job, layout.groups
        counts = layout.item_counts[self._numbers]
        self._items = factors.initial(job.random("group", 0), counts, doubt, layout.width, settings)

    def train(self, blocks: Blocks, visit: Visit) -> float:
        job, squares = self._job, 0.0
        order = job.random(job.rank).permutation(len(blocks)).tolist()
        for share in shares(order, _MERGES):
            merged = job.aggregate(_Training(self._items, visit), _read(blocks, share))
            self._items, squares = merged.items, squares + merged.squares
        return squares

    def measure(self, blocks: Blocks, visit: Visit) -> float:
        everything = _read(blocks, range(len(blocks)))
        return self._job.allreduce(sum(visit(block, self._items) for block in everything))

    def take(self) -> Table:
        mine = slice(self._job.rank, None, self._job.size)
        return factors.as_table([(self._numbers[mine], Factors(*(a[mine] for a in self._items)))])

    def restore(self, table: Table) -> None:
        factors.fill([(self._numbers, self._items)], self._job.allgather(table))


class _Copy:
    def __init__(self, items: Factors) -> None:
        self.items = Factors(items.vectors.copy(), items.extras.copy())
        self.touches, self.squares = np.zeros(len(items.vectors), np.int64), 0.0


class _Training:
    """The aggregate. In the average, a row counts by the number of ratings that touched it."""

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
    return read_ahead([blocks[bucket][0] for bucket in buckets])
