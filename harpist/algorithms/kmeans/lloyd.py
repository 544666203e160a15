"""Lloyd's iterations, with all centres on every worker or with slices of them in rotation."""

from abc import ABC, abstractmethod
from functools import partial
from itertools import chain, repeat

import numpy as np

from harpist import Job, Table
from harpist.algorithms.kmeans.kernels import GROUP, Tiles, assign, measure_gaps, tally
from harpist.algorithms.kmeans.nearest import Finder, add_to, finder
from harpist.algorithms.kmeans.points import Matrix, Points, as_array, stacked
from harpist.kernels.threads import ThreadPool
from harpist.spill import read_ahead

_MOST_BOUNDS = 32  # For each row. With more groups of centres, rows keep none.


class Lloyd(ABC):
    """One start. It holds the centres `own`, and each of this worker's rows' label and distance."""

    def __init__(self, job: Job, points: Points, count: int, backend: str) -> None:
        self.job, self.points, self.count, self.backend = job, points, count, backend
        self.own = np.arange(count)
        self.labels = [np.full(len(ids), -1, np.int32) for ids in points.row_ids]
        self.squares = [np.zeros(len(ids)) for ids in points.row_ids]

    @abstractmethod
    def assign(self, centres: np.ndarray) -> np.ndarray:
        """Label the rows, given the own centres, and return the sums of those centres' rows."""

    def totals(self) -> tuple[np.ndarray, float]:
        """Return every cluster's size, and the inertia."""

        def work(run: slice) -> tuple[np.ndarray, list[float]]:
            sizes = np.zeros(self.count, np.int64)
            return sizes, [*map(tally, self.labels[run], self.squares[run], repeat(sizes))]

        sizes, sums = zip(*ThreadPool(self.job.threads).runs(work, len(self.labels)), strict=True)
        return self.job.allreduce((sum(sizes), float(sum(chain(*sums)))))

    def step(self, centres: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the next centres, and the inertia of these. An empty one moves to a far row."""
        sums = self.assign(centres)
        sizes, inertia = self.totals()
        moved = sums / np.maximum(sizes[self.own], 1)[:, None]
        if len(empty := np.flatnonzero(sizes == 0)):
            is_own = np.isin(empty, self.own)
            moved[np.searchsorted(self.own, empty[is_own])] = as_array(
                self._far(len(empty))[is_own]
            )
        return moved, inertia

    def _far(self, count: int) -> Matrix:
        """Fetch the rows that lie furthest from their centres, on all workers."""
        points, found = self.points, [(np.empty(0), np.empty(0, int), self.points.no_rows)]
        every = np.sort(np.concatenate([np.zeros(count), *self.squares]))
        for piece, ids, squares in zip(points.pieces, points.row_ids, self.squares, strict=True):
            if len(rows := np.flatnonzero(squares >= every[-count])[:count]):
                found.append((squares[rows], ids[rows], piece.get()[rows]))

        def furthest(*found: tuple) -> tuple[np.ndarray, np.ndarray, Matrix]:
            *columns, parts = zip(*found, strict=True)
            far, ids = map(np.concatenate, columns)
            order = np.lexsort((ids, -far))[:count]
            return far[order], ids[order], stacked(parts)[order]

        return self.job.allreduce(furthest(*found), furthest)[2]


class Replicated(Lloyd):
    """Every worker holds all centres, and their sums are allreduced."""

    def __init__(self, job: Job, points: Points, count: int, backend: str) -> None:
        super().__init__(job, points, count, backend)
        self._has_kernel, groups = points.is_dense and backend == "numba", -(-count // GROUP)
        is_kept, kind = self._has_kernel and groups <= _MOST_BOUNDS, points.no_rows.dtype
        self._bounds = [np.zeros((len(ids) * is_kept, groups), kind) for ids in points.row_ids]
        self._before: np.ndarray | None = None

    def assign(self, centres: np.ndarray) -> np.ndarray:
        """Label and sum each piece in one visit."""
        job, points = self.job, self.points
        tiles = self._tiles(centres) if self._has_kernel else None
        find = None if tiles else finder(centres, points.no_rows, self.backend)

        def work(thread: int) -> np.ndarray:
            sums, mine = np.zeros(centres.shape), slice(thread, None, job.threads)
            numbers = range(len(points.pieces))[mine]
            for n, rows in zip(numbers, read_ahead(points.pieces[mine]), strict=True):
                if find:
                    self.labels[n], self.squares[n] = find(rows)
                elif tiles:
                    state = self.labels[n], self._bounds[n], self.squares[n]
                    assign(rows, tiles, *state, tiles.scratch())
                add_to(sums, rows, self.labels[n])
            return sums

        return job.allreduce(sum(job.map(work, range(job.threads))))

    def _tiles(self, centres: np.ndarray) -> Tiles:
        """Arrange the centres, with their gaps and how far they have moved."""
        tiles = Tiles.of(centres.astype(self.points.no_rows.dtype))
        if self._before is not None:
            moves = np.linalg.norm(tiles.centres - self._before, axis=1)
            tiles.drifts[:] = np.maximum.reduceat(moves, np.arange(0, len(moves), GROUP))
            if 4 * self.count < sum(map(len, self.labels)):  # Otherwise they cost what they save.
                gaps = np.empty((self.count, len(tiles.groups)), tiles.centres.dtype)
                measure_gaps(tiles, gaps, tiles.scratch())
                tiles = tiles._replace(gaps=gaps)
        self._before = tiles.centres
        return tiles


class Rotating(Lloyd):
    """Each worker holds a slice of the centres. One lap finds the labels, and one sums the rows."""

    def __init__(self, job: Job, points: Points, count: int, backend: str) -> None:
        super().__init__(job, points, count, backend)
        self._slices = np.array_split(np.arange(count), job.size)
        self.own = self._slices[job.rank]

    def assign(self, centres: np.ndarray) -> np.ndarray:
        """Pass the centres around, and then their sums."""
        job, points, table = self.job, self.points, Table()
        for squares in self.squares:
            squares[:] = np.inf
        table[job.rank] = centres
        for part in job.rotation(table):
            if len(part.data):
                find = finder(part.data, points.no_rows, self.backend)
                improve = partial(self._improve, find, self._slices[part.id][0])
                job.map(improve, range(len(points.pieces)))
        table = Table()
        table[job.rank] = np.zeros(centres.shape)
        for part in job.rotation(table):
            first = int(self._slices[part.id][:1].sum())
            add = partial(self._sums, part.data.shape, first)
            part.data += sum(ThreadPool(job.threads).runs(add, len(points.pieces)))
        return table[job.rank]

    def _sums(self, shape: tuple[int, int], first: int, run: slice) -> np.ndarray:
        """Sum the rows of some pieces by their labels, for the centres of one slice."""
        sums = np.zeros(shape)
        for rows, labels in zip(read_ahead(self.points.pieces[run]), self.labels[run], strict=True):
            add_to(sums, rows, labels - first)
        return sums

    def _improve(self, find: Finder, first: int, piece: int) -> None:
        """Give a piece's rows the centres of one slice, where those are nearer."""
        labels, squares = find(self.points.pieces[piece].get())
        best, least = self.labels[piece], self.squares[piece]
        is_better = (squares < least) | ((squares == least) & (labels + first < best))
        best[is_better], least[is_better] = labels[is_better] + first, squares[is_better]
