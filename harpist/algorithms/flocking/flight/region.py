"""The scalable flight.

Each worker owns a strip of the grid's rows, and sees one row past each end.
"""

from typing import NamedTuple

import numpy as np

from harpist import Job
from harpist.algorithms.flocking.flight.grid import Grid
from harpist.algorithms.flocking.flight.kernels import Room, fly_cells
from harpist.algorithms.flocking.flight.rules import Rules
from harpist.kernels.dealing import cut_by_weight
from harpist.kernels.memory import aligned_zeros
from harpist.kernels.threads import ThreadPool

_STRIPS_LAST = 4  # Generations. By default a bird takes ten to cross a row.


class _Strips(NamedTuple):
    own: range  # This worker's cells.
    seers: np.ndarray  # 3 x rows: the owners of each row and of the two beside it.
    sights: dict[int, np.ndarray]  # For the workers asked about so far, the rows that each sees.

    def seen_by(self, rank: int) -> np.ndarray:
        if rank not in self.sights:
            self.sights[rank] = (self.seers == rank).any(axis=0).view(np.uint8)
        return self.sights[rank]


class Region:
    def __init__(self, job: Job, birds: np.ndarray, vectors: np.ndarray, rules: Rules) -> None:
        self._job, self._rules, self._grid = job, rules, Grid(rules)
        self.birds, self.vectors, self._given = birds, vectors, vectors
        self._schedule, self._looks = ThreadPool(job.threads), 0

    def place(self, birds: np.ndarray) -> None:
        self.birds = birds

    def advance(self, seed: int) -> None:
        seen, edges, own = self.look_around()
        moved, rules, side = np.empty_like(seen), self._rules, self._grid.side

        def work(_: int, cells: tuple[int, int]) -> None:
            room = Room.of(min(len(seen), rules.neighbours), self.vectors.shape[1])
            fly_cells(seen, self.vectors, edges, side, *cells, seed, rules, room, moved)

        first, stop, threads = edges[own.start], edges[own.stop], self._job.threads
        cuts = edges.searchsorted(
            [first + (stop - first) * t // threads for t in range(1, threads)]
        )
        starts = [own.start, *(max(own.start, cut) for cut in cuts.tolist())]
        self._schedule.each(work, list(zip(starts, [*starts[1:], own.stop], strict=True)))
        self.birds = moved[first:stop]

    def look_around(self) -> tuple[np.ndarray, np.ndarray, range]:
        """Send each bird to whoever owns or sees its row.

        Returns the birds seen here by cell and id, the cells' edges among them, and the own cells.
        """
        birds, own = self.birds, range(self._grid.side**2)
        if self._job.size > 1:
            sizes = self._grid.row_sizes(birds)
            if self._looks % _STRIPS_LAST == 0:
                self._strips = self._dealt(self._job.allreduce(sizes))
            self._looks += 1
            birds, own = self._exchanged(birds, sizes > 0), self._strips.own
        seen, edges = self._grid.by_cell(birds)
        self.birds = seen[edges[own.start] : edges[own.stop]]
        return seen, edges, own

    def _dealt(self, sizes: np.ndarray) -> _Strips:
        rank, rows = self._job.rank, np.arange(len(sizes))
        owners = cut_by_weight(sizes, self._job.size)
        own = range(*(owners.searchsorted([rank, rank + 1]) * self._grid.side).tolist())
        return _Strips(own, owners.take([rows - 1, rows, rows + 1], mode="wrap"), {})

    def _exchanged(self, birds: np.ndarray, has_birds: np.ndarray) -> np.ndarray:
        job, strips, leaving = self._job, self._strips, {}
        for rank in set(strips.seers[:, has_birds].ravel().tolist()) - {job.rank}:
            theirs = self._grid.in_rows(birds, strips.seen_by(rank))
            leaving[rank] = theirs.view(np.uint8), self.vectors.take(theirs["slot"], axis=0)
        staying = self._grid.in_rows(birds, strips.seen_by(job.rank))
        arrivals = list(job.exchange(leaving).values())
        free = self._free_slots(staying, sum(len(vectors) for _, vectors in arrivals))
        for raw, vectors in arrivals:
            slots, free = free[: len(vectors)], free[len(vectors) :]
            self.vectors[slots], raw.view(birds.dtype)["slot"] = vectors, slots
        # As bytes, records travel and join far faster.
        joined = np.concatenate([staying.view(np.uint8), *(raw for raw, _ in arrivals)])
        return joined.view(birds.dtype)

    def _free_slots(self, birds: np.ndarray, needed: int) -> np.ndarray:
        """Those that none of the birds has. The vectors that we were given are never changed."""
        if self.vectors is self._given or len(birds) + needed > len(self.vectors):
            rows = (len(birds) + needed) * 5 // 4
            fresh = aligned_zeros((rows, self.vectors.shape[1]), np.float32)
            self.vectors.take(birds["slot"], axis=0, out=fresh[: len(birds)], mode="clip")
            birds["slot"], self.vectors = np.arange(len(birds)), fresh
        is_free = np.ones(len(self.vectors), bool)
        is_free[birds["slot"]] = False
        return np.flatnonzero(is_free)
