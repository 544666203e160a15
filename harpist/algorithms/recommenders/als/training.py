"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky).

It minimises, over all users and items, c (p - x.y)^2 plus penalties on the factors x and y. A pair
that was clicked has p = 1 and c = 1 + alpha w, and any other has p = 0 and c = 1.
"""

import numpy as np

from harpist import Job
from harpist.algorithms.recommenders.fitted import Rows
from harpist.algorithms.recommenders.pairs import Half, Halves
from harpist.algorithms.recommenders.solvers import LANES, Problems, improve
from harpist.kernels.dealing import uniform_draws
from harpist.kernels.memory import aligned_zeros, padded
from harpist.kernels.random import seeds
from harpist.kernels.threads import ThreadPool, one_blas_thread

STEPS = 2  # Of conjugate gradients, for each row in each epoch.
_ROWS = 4096  # That a thread multiplies at a time.


class Als:
    """This worker's users' and items' factors. `halves` hold alpha w for each click."""

    def __init__(self, job: Job, halves: Halves, rank: int, l2: float) -> None:
        self._job, self._halves, self._rank, self._l2 = job, halves, rank, l2
        self._threads, width = ThreadPool(job.threads), padded(rank, LANES)
        self.users, self.items = (aligned_zeros((len(h.numbers), width), "f4") for h in halves)
        # An item starts alike whichever worker holds it.
        salt, numbers = int(seeds(job.random("items"), 1)[0]), halves.items.numbers
        draws = uniform_draws(salt, numbers[:, None] * rank + np.arange(rank))
        self.items[:, :rank] = (draws - 0.5) / rank**0.5

    def epoch(self) -> None:
        """Solve for the users given the items, and then for the items given the users."""
        with one_blas_thread():
            self._solve(self._halves.users, self.users, self.items)
            self._solve(self._halves.items, self.items, self.users)

    def rows(self) -> tuple[Rows, Rows]:
        """Return the users and the items. They have no biases."""
        users, items = (
            Rows(half.numbers, factors[:, : self._rank], np.zeros(len(factors)), half.counts)
            for half, factors in zip(self._halves, (self.users, self.items), strict=True)
        )
        return users, items

    def _solve(self, half: Half, factors: np.ndarray, others: np.ndarray) -> None:
        """Improve one side's factors. All that no one clicked enters through one small matrix."""
        job, rank, width = self._job, self._rank, factors.shape[1]
        parts = self._threads.runs(lambda run: others[run].T @ others[run], len(others), _ROWS // 4)
        products = job.reduce(np.array(parts)[:, :rank, :rank].sum(axis=0, dtype=np.float64))
        # Turning both sides alike changes no score, and makes that matrix diagonal.
        values, vectors = job.broadcast(np.linalg.eigh(products) if job.rank == 0 else None)
        spectrum, turn = np.zeros(width, np.float32), np.zeros((width, width), np.float32)
        spectrum[:rank], turn[:rank, :rank] = values[::-1].clip(0), vectors[:, ::-1]
        pieces = [
            side[n : n + _ROWS] for side in (factors, others) for n in range(0, len(side), _ROWS)
        ]
        job.map(lambda rows: np.copyto(rows, rows @ turn), pieces)
        fetched = half.fetch(others)
        problems = Problems(half.offsets, half.places, half.values, fetched)
        norms = np.concatenate(
            self._threads.runs(
                lambda run: np.einsum("ij,ij->i", fetched[run], fetched[run]), len(fetched), _ROWS
            )
        )
        penalties = np.full(len(factors), self._l2, np.float32)

        def work(_: int, share: tuple[int, int]) -> None:
            room = aligned_zeros((4, width), np.float32)
            improve(problems, spectrum, penalties, norms, STEPS, *share, factors, room)

        self._threads.each(work, half.shares)
