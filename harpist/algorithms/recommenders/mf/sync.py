"""The ways in which workers share the items' factors. Users' factors never move."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from harpist import Job, Partition, Table
from harpist.algorithms.recommenders.mf import factors
from harpist.algorithms.recommenders.mf.blocks import Blocks
from harpist.algorithms.recommenders.mf.kernels import Factors, Kernels, Step, Visit, average_copies
from harpist.algorithms.recommenders.mf.layout import Layout
from harpist.kernels.threads import ThreadPool
from harpist.learn.sharing.nomad import roam

Start = Callable[[int, np.ndarray], Factors]  # From a slice's number and items, to its first rows.

_MERGES = 8  # In an epoch of averaging.


class Rotation:
    """Passes slices of the items around the workers, as Harp does.

    Each item's row is at one worker at a time, so every step starts from its latest value.
    """

    def __init__(
        self, job: Job, layout: Layout, kernels: Kernels, users: Factors, start: Start
    ) -> None:
        self._job, self._layout, self._kernels, self._users = job, layout, kernels, users
        self._team, self._sums = ThreadPool(job.threads).team, np.zeros(layout.grid.threads)
        self._slices = Table(combiner="concat")  # A slice is a list of the arrays of `Factors`.
        for number in layout.own_slices:
            members, _, copies = layout.grid.slices[number]
            self._slices[number] = items = list(start(number, members))
            items[0][copies] = items[0][copies[0]]

    def run(self, blocks: Blocks, steps: Sequence[Step]) -> np.ndarray:
        """Visit every block once for each step, and sum each one's squared errors everywhere."""
        random, squares = self._job.random(self._job.rank), np.zeros(len(steps))
        for lap, slice in self._laps(len(steps)):
            order = random.permutation(len(blocks.edges) // len(self._sums))
            squares[lap] += self._visit(blocks, order, slice.id, Factors(*slice.data), steps[lap])
        return self._job.allreduce(squares)

    def take(self) -> Table:
        """Return this worker's part of the items' rows, for a checkpoint or the result."""
        return factors.as_table(self._parts())

    def restore(self, table: Table) -> None:
        """Load this worker's rows from a checkpoint's table."""
        factors.fill(self._parts(), table)

    def _laps(self, count: int) -> Iterator[tuple[int, Partition]]:
        """Yield a lap's number and a slice, until each slice has come so many times."""
        return ((lap, slice) for lap in range(count) for slice in self._job.rotation(self._slices))

    def _visit(
        self, blocks: Blocks, order: np.ndarray, number: int, items: Factors, step: Step
    ) -> float:
        """Take the buckets through one slice in this order, and sum their squared errors."""
        (_, edges, copies), threads = self._layout.grid.slices[number], len(self._sums)

        def work(thread: int, turn: int) -> float:
            own = Factors(*(array[edges[turn] : edges[turn + 1]] for array in items))
            mine = blocks.read((order * threads + thread).tolist(), [number * threads + turn])
            return sum(self._kernels.apply(step, block, self._users, own) for block in mine)

        if blocks.whole is None:  # Each thread fetches its blocks itself.
            squares = sum(map(sum, ThreadPool(threads).rounds(work)))
        else:
            visit = Visit(blocks.whole, blocks.edges, order, number * threads, edges)
            squares = self._kernels.visit(self._team, visit, self._users, items, step, self._sums)
        for array in items if step.is_training and copies.size else ():
            average_copies(copies, array)
        return squares

    def _parts(self) -> list[tuple[np.ndarray, Factors]]:
        """List the item numbers and the factors of each slice that is at this worker."""
        slices = self._layout.grid.slices
        return [(slices[number].members, Factors(*arrays)) for number, arrays in self._slices]


class Nomad(Rotation):
    """Passes each slice on as soon as it is done, with no meeting between two epochs."""

    def _laps(self, count: int) -> Iterator[tuple[int, Partition]]:
        """Yield a lap's number and whichever slice is waiting."""
        routes = np.broadcast_to(True, (len(self._layout.grid.slices), self._job.size))
        return roam(self._job, self._slices, routes, count)


class Averaging:
    """Trains a copy of all items in every thread, and averages the copies, as GLADE does."""

    def __init__(
        self, job: Job, layout: Layout, kernels: Kernels, users: Factors, start: Start
    ) -> None:
        self._job, self._kernels, self._users = job, kernels, users
        self._numbers = layout.grid.slices[0].members
        self._items = start(0, self._numbers)

    def run(self, blocks: Blocks, steps: Sequence[Step]) -> np.ndarray:
        """Visit every block once for each step, and sum each one's squared errors everywhere."""
        return np.array([self._lap(blocks, step) for step in steps])

    def _lap(self, blocks: Blocks, step: Step) -> float:
        """Visit every block once. Only training needs copies."""
        job, squares, buckets = self._job, 0.0, len(blocks.edges)

        def visit(block: np.ndarray, items: Factors) -> float:
            return self._kernels.apply(step, block, self._users, items)

        if not step.is_training:
            everything = blocks.read(range(buckets), [0])
            return job.allreduce(sum(job.map(partial(visit, items=self._items), everything)))
        for share in np.array_split(job.random(job.rank).permutation(buckets), _MERGES):
            merged = job.aggregate(_Training(self._items, visit), blocks.read(share.tolist(), [0]))
            self._items, squares = merged.items, squares + merged.squares
        return squares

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

    def __init__(self, items: Factors, visit: Callable[[np.ndarray, Factors], float]) -> None:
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
