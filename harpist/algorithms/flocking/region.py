"""The scalable flight.

Each worker owns a strip of the grid's rows, and sees one row past each end.
"""

import numpy as np

from harpist import Job
from harpist.algorithms.flocking.birds import in_threads
from harpist.algorithms.flocking.kernels import Room, fly_cells
from harpist.algorithms.flocking.rules import Rules
from harpist.kernels.dealing import cut_by_weight
from harpist.kernels.memory import aligned_zeros


class Region:
    def __init__(self, job: Job, birds: np.ndarray, vectors: np.ndarray, rules: Rules) -> None:
        self._job, self._rules, self._side = job, rules, rules.cells
        self.birds, self.vectors, self._used = birds, vectors, len(vectors)

    def place(self, birds: np.ndarray) -> None:
        self.birds = birds

    def advance(self, seed: int) -> None:
        seen, edges, own = self.look_around()
        moved, rules = np.empty_like(seen), self._rules

        def work(start: int, stop: int) -> None:
            room = Room.of(min(len(seen), rules.neighbours), self.vectors.shape[1])
            fly_cells(seen, self.vectors, edges, self._side, start, stop, seed, rules, room, moved)

        first, stop = edges[[own.start, own.stop]]
        inner = np.searchsorted(edges, np.linspace(first, stop, self._job.threads + 1)[1:-1])
        in_threads(work, [own.start, *inner.clip(own.start, own.stop).tolist(), own.stop])
        self.birds = moved[first:stop]

    def look_around(self) -> tuple[np.ndarray, np.ndarray, range]:
        """Deal the rows anew by their birds, and send each bird to whoever owns or sees its row.

        Returns the birds seen here by cell and id, the cells' edges among them, and the own cells.
        """
        job, side, birds = self._job, self._side, self.birds
        rows = self._along(birds["y"])
        owners = cut_by_weight(job.allreduce(np.bincount(rows, minlength=side)), job.size)
        if job.size > 1:
            seers = np.stack([np.roll(owners, shift) for shift in (-1, 0, 1)])
            sees = {
                rank: (seers == rank).any(axis=0)
                for rank in np.unique(seers[:, np.unique(rows)]).tolist()
            }
            leaving = {
                r: birds.compress(mask.take(rows)) for r, mask in sees.items() if r != job.rank
            }
            arrived = job.exchange(
                {r: (b, self.vectors.take(b["slot"], axis=0)) for r, b in leaving.items()}
            )
            staying = birds.compress((seers == job.rank).any(axis=0).take(rows))
            birds = self._with_arrivals(staying, list(arrived.values()))
            rows = self._along(birds["y"])
        cells = rows * side + self._along(birds["x"])
        edges = np.append(0, np.bincount(cells, minlength=side * side).cumsum())
        own = range(*(np.searchsorted(owners, [job.rank, job.rank + 1]) * side).tolist())
        seen = birds.take(np.argsort(cells << 32 | birds["id"]))
        self.birds = seen[edges[own.start] : edges[own.stop]]
        return seen, edges, own

    def _along(self, places: np.ndarray) -> np.ndarray:
        cells = places * np.float32(self._side / self._rules.sky)
        return np.minimum(cells, self._side - 1).astype(np.int64)

    def _with_arrivals(
        self, birds: np.ndarray, arrivals: list[tuple[np.ndarray, np.ndarray]]
    ) -> np.ndarray:
        """Their vectors go into spare rows.

        When those run out, the rows of the departed are freed.
        """
        coming = sum(len(vectors) for _, vectors in arrivals)
        if self._used + coming > len(self.vectors):
            rows = len(birds) * 3 // 2 + 4 * min(coming, len(birds) // 8) + coming
            fresh = aligned_zeros((rows, self.vectors.shape[1]), np.float32)
            self.vectors.take(birds["slot"], axis=0, out=fresh[: len(birds)], mode="clip")
            birds["slot"], self.vectors, self._used = np.arange(len(birds)), fresh, len(birds)
        for newcomers, vectors in arrivals:
            self.vectors[self._used : self._used + len(vectors)] = vectors
            newcomers["slot"] = np.arange(self._used, self._used + len(vectors))
            self._used += len(vectors)
        raw = [each.view("V24") for each in (birds, *(newcomers for newcomers, _ in arrivals))]
        return np.concatenate(raw).view(birds.dtype)  # As bytes, records join far faster.
