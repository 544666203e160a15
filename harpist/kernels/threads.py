"""Runs kernels on all of a worker's threads.

From Python, handing out work takes some tens of microseconds for each thread. For shorter tasks,
or many rounds of them, a kernel hands them out itself with `spread`.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import TypeVar

import numpy as np

from harpist import tasks
from harpist.kernels.team import spread, team_of

__all__ = ["ThreadPool", "one_blas_thread", "spread"]

Share = TypeVar("Share")
Outcome = TypeVar("Outcome")


class ThreadPool:
    """A worker's threads. All pools of one size share them, so making one costs nothing.

    The calling thread takes part, so a pool of one starts no other. Work that runs on a pool may
    use a pool itself, but must not call a collective.

    Args:
        threads: The number of threads, usually `job.threads`.

    Attributes:
        threads: The number of threads.
    """

    def __init__(self, threads: int) -> None:
        self.threads = threads

    @property
    def team(self) -> np.ndarray:
        """The threads, as a kernel takes them for `spread`."""
        return team_of(self.threads)

    def each(self, work: Callable[[int, Share], Outcome], shares: Sequence[Share]) -> list[Outcome]:
        """Run `work` for every share. A thread takes the next share as it becomes free.

        Args:
            work: A function of a share's number and the share.
            shares: Usually one item for each thread, but any number will do.

        Returns:
            What `work` returned for each share.
        """
        return tasks.mapped(lambda n: work(n, shares[n]), range(len(shares)), self.threads)

    def runs(self, work: Callable[[slice], Outcome], count: int, least: int = 1) -> list[Outcome]:
        """Cut a range into a run for each thread, and run `work` on each.

        Args:
            work: A function of a slice.
            count: The length of the range.
            least: The shortest run that is worth a thread.

        Returns:
            What `work` returned for each run. There is at least one.
        """
        runs = max(1, min(self.threads, count // least))
        edges = pairwise(count * run // runs for run in range(runs + 1))
        return tasks.mapped(work, [slice(*pair) for pair in edges], self.threads)

    def stream(self, work: Callable[[Share], Outcome], items: Iterable[Share]) -> Iterator[Outcome]:
        """Run `work` on items as they come, while the caller uses the earlier results.

        Args:
            work: A function of an item.
            items: The calling thread takes them, at most two for each thread ahead of the results.

        Returns:
            What `work` returned for each item, in their order.
        """
        return tasks.streamed(work, items, self.threads)

    def rounds(self, work: Callable[[int, int], Outcome]) -> Iterator[list[Outcome]]:
        """Run `work` for every pair of a thread and a group, never with one group in two threads.

        This needs no locks if an example changes one row of each of two matrices: give each thread
        its own rows of the first, and cut the second into as many groups as there are threads.

        Args:
            work: A function of a thread's number and a group's number.

        Yields:
            After each round, what `work` returned in each thread.
        """
        for round in range(self.threads):
            yield self.each(
                work, [(thread + round) % self.threads for thread in range(self.threads)]
            )


def one_blas_thread() -> AbstractContextManager[object]:
    """Keep NumPy's BLAS to the thread that calls it, while a pool's threads have the cores.

    Returns:
        A context manager. Enter it outside the work that the pool runs, as it affects all threads.
    """
    return _blas()(limits=1)


@functools.cache
def _blas() -> Callable[..., AbstractContextManager[object]]:
    """Find the BLAS libraries that are loaded, and return the function that limits them."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").limit
