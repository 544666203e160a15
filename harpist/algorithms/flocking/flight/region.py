"""The scalable flight.

Each worker owns a strip of the grid's rows, and sees one row past each end.
"""

from typing import NamedTuple

import numpy as np

from harpist import Job
from harpist.algorithms.flocking.flight.grid import Grid
from harpist.algorithms.flocking.flight.kernels import Scratch, fly_cells
from harpist.algorithms.flocking.flight.rules import Rules
from harpist.kernels.dealing import cut_by_weight
from harpist.kernels.memory import aligned_zeros
from harpist.kernels.threads import ThreadPool

_REBALANCE_EVERY = 4  # Generations between new strips. By default a bird takes ten to cross a row.


class _Strips(NamedTuple):
    """How the grid's rows are shared among the workers."""

    own: range  # This worker's cells.
    viewers: np.ndarray  # 3 x rows: the owners of each row and of the two beside it.
    visible_rows: dict[int, np.ndarray]  # The cache of `seen_by`.

    def seen_by(self, rank: int) -> np.ndarray:
        """Return a mask of the rows that a worker owns or borders on."""
        if rank not in self.visible_rows:
            self.visible_rows[rank] = (self.viewers == rank).any(axis=0).view(np.uint8)
        return self.visible_rows[rank]


class Region:
    """A `Flight` in which each worker moves the birds in its strip of the sky."""

    def __init__(self, job: Job, birds: np.ndarray, vectors: np.ndarray, rules: Rules) -> None:
        self._job, self._rules, self._grid = job, rules, Grid(rules)
        self.birds, self.vectors, self._given = birds, vectors, vectors
        self._pool, self._exchanges = ThreadPool(job.threads), 0

    def place(self, birds: np.ndarray) -> None:
        """Replace this worker's birds by the same birds with other poses."""
        self.birds = birds

    def advance(self, seed: int) -> None:
        """Exchange the birds at the strips' borders, and move every bird by one generation."""
        seen, edges, own = self._gather(with_vectors=True)
        moved, rules, side = np.empty_like(seen), self._rules, self._grid.side

        def work(_: int, cells: tuple[int, int]) -> None:
            scratch = Scratch.of(min(len(seen), rules.neighbours), self.vectors.shape[1])
            fly_cells(seen, self.vectors, edges, side, *cells, seed, rules, scratch, moved)

        first, stop, threads = edges[own.start], edges[own.stop], self._job.threads
        cuts = edges.searchsorted(
            [first + (stop - first) * t // threads for t in range(1, threads)]
        )
        starts = [own.start, *(max(own.start, cut) for cut in cuts.tolist())]
        self._pool.each(work, list(zip(starts, [*starts[1:], own.stop], strict=True)))
        self.birds = moved[first:stop]

    def visible_and_own(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the birds that this worker sees, and those of them in its own strip.

        Only their poses and ids are valid, because no vectors are sent.
        """
        seen, edges, own = self._gather(with_vectors=False)
        return seen, seen[edges[own.start] : edges[own.stop]]

    def _gather(self, with_vectors: bool) -> tuple[np.ndarray, np.ndarray, range]:
        """Send each bird to every worker that owns or sees its row.

        Returns the birds seen here, sorted by cell and id; where each cell starts among them; and
        this worker's own cells.
        """
        birds, own = self.birds, range(self._grid.side**2)
        if self._job.size > 1:
            sizes = self._grid.row_sizes(birds)
            if self._exchanges % _REBALANCE_EVERY == 0:
                self._strips = self._balanced_strips(self._job.allreduce(sizes))
            self._exchanges += 1
            birds, own = self._exchanged(birds, sizes > 0, with_vectors), self._strips.own
        seen, edges = self._grid.by_cell(birds)
        return seen, edges, own

    def _balanced_strips(self, sizes: np.ndarray) -> _Strips:
        """Cut rows with these numbers of birds into strips of about equally many."""
        rank, rows = self._job.rank, np.arange(len(sizes))
        owners = cut_by_weight(sizes, self._job.size)
        own = range(*(owners.searchsorted([rank, rank + 1]) * self._grid.side).tolist())
        return _Strips(own, owners.take([rows - 1, rows, rows + 1], mode="wrap"), {})

    def _exchanged(
        self, birds: np.ndarray, has_birds: np.ndarray, with_vectors: bool
    ) -> np.ndarray:
        """Send birds to the other workers that see them, and return those that this one sees."""
        job, strips, leaving = self._job, self._strips, {}
        for rank in set(strips.viewers[:, has_birds].ravel().tolist()) - {job.rank}:
            theirs = self._grid.in_rows(birds, strips.seen_by(rank))
            vectors = self.vectors.take(theirs["slot"], axis=0) if with_vectors else None
            leaving[rank] = theirs.view(np.uint8), vectors
        staying = self._grid.in_rows(birds, strips.seen_by(job.rank))
        arrivals = list(job.exchange(leaving).values())
        if with_vectors:
            free = self._free_slots(staying, sum(len(vectors) for _, vectors in arrivals))
            for raw, vectors in arrivals:
                slots, free = free[: len(vectors)], free[len(vectors) :]
                self.vectors[slots], raw.view(birds.dtype)["slot"] = vectors, slots
        # As bytes, records travel and join far faster.
        joined = np.concatenate([staying.view(np.uint8), *(raw for raw, _ in arrivals)])
        return joined.view(birds.dtype)

    def _free_slots(self, birds: np.ndarray, needed: int) -> np.ndarray:
        """Return at least `needed` rows of `vectors` that none of these birds uses.

        If it must, this moves the birds' vectors to a larger array. The caller's array never
        changes.
        """
        if self.vectors is self._given or len(birds) + needed > len(self.vectors):
            rows = (len(birds) + needed) * 5 // 4
            fresh = aligned_zeros((rows, self.vectors.shape[1]), np.float32)
            self.vectors.take(birds["slot"], axis=0, out=fresh[: len(birds)], mode="clip")
            birds["slot"], self.vectors = np.arange(len(birds)), fresh
        is_free = np.ones(len(self.vectors), bool)
        is_free[birds["slot"]] = False
        return np.flatnonzero(is_free)
