"""The published flight. Every worker sees the whole sky, and moves its own run of the birds."""

import numpy as np

from harpist import Job
from harpist.algorithms.flocking.birds import in_threads
from harpist.algorithms.flocking.kernels import Room, fly_all_pairs
from harpist.algorithms.flocking.rules import Rules


class AllPairs:
    def __init__(self, job: Job, birds: np.ndarray, vectors: np.ndarray, rules: Rules) -> None:
        self._job, self._rules = job, rules
        first = sum(job.allgather(len(birds))[: job.rank])
        self._own = slice(first, first + len(birds))
        self.vectors = np.concatenate(job.allgather(vectors))
        self._all = np.concatenate(job.allgather(birds))
        self._all["slot"] = np.arange(len(self._all))

    @property
    def birds(self) -> np.ndarray:
        return self._all[self._own]

    def place(self, birds: np.ndarray) -> None:
        self._all = np.concatenate(self._job.allgather(birds))

    def advance(self, seed: int) -> None:
        moved = np.empty_like(self._all)

        def work(start: int, stop: int) -> None:
            room = Room.of(len(self._all), self.vectors.shape[1])
            fly_all_pairs(self._all, self.vectors, start, stop, self._rules, room, moved)

        in_threads(
            work,
            np.linspace(self._own.start, self._own.stop, self._job.threads + 1, dtype=int).tolist(),
        )
        self.place(moved[self._own])
