"""The published flight. Every worker sees the whole sky, and moves its own run of the birds."""

from itertools import pairwise

import numpy as np

from harpist import Job
from harpist.algorithms.flocking.flight.kernels import Scratch, fly_all_pairs
from harpist.algorithms.flocking.flight.rules import Rules
from harpist.kernels.threads import ThreadPool


class AllPairs:
    """A `Flight` that compares every bird with every other."""

    def __init__(self, job: Job, birds: np.ndarray, vectors: np.ndarray, rules: Rules) -> None:
        self._job, self._rules, self._pool = job, rules, ThreadPool(job.threads)
        first = job.scan(len(birds))
        self._own = slice(first, first + len(birds))
        self.vectors = np.concatenate(job.allgather(vectors))
        self._all = np.concatenate(job.allgather(birds))
        self._all["slot"] = np.arange(len(self._all))

    @property
    def birds(self) -> np.ndarray:
        """The birds that this worker moves."""
        return self._all[self._own]

    def place(self, birds: np.ndarray) -> None:
        """Give this worker's birds new poses, and share them with all workers."""
        self._all = np.concatenate(self._job.allgather(birds))

    def advance(self, seed: int) -> None:
        """Move every bird by one generation. Nothing is sampled, so the seed is not used."""
        moved = np.empty_like(self._all)

        def work(_: int, run: tuple[int, int]) -> None:
            scratch = Scratch.of(len(self._all), self.vectors.shape[1])
            fly_all_pairs(self._all, self.vectors, *run, self._rules, scratch, moved)

        cuts = np.linspace(self._own.start, self._own.stop, self._job.threads + 1, dtype=int)
        self._pool.each(work, list(pairwise(cuts.tolist())))
        self.place(moved[self._own])
