"""Runs kernels on all of a worker's threads."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

__all__ = ["ThreadPool"]

Share = TypeVar("Share")
Outcome = TypeVar("Outcome")


class ThreadPool:
    """A worker's threads. The calling thread is thread 0, so a pool of one starts no other.

    Args:
        threads: The number of threads, usually `job.threads`.

    Attributes:
        threads: The number of threads.
    """

    def __init__(self, threads: int) -> None:
        self.threads = threads
        if threads > 1:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(threads - 1)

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

    def each(self, work: Callable[[int, Share], Outcome], shares: Sequence[Share]) -> list[Outcome]:
        """Run `work` once in every thread, all at the same time.

        Args:
            work: A function of a thread's number and its share.
            shares: One item for each thread.

        Returns:
            What `work` returned in each thread.
        """
        others = [self._pool.submit(work, t, shares[t]) for t in range(1, self.threads)]
        return [work(0, shares[0]), *(other.result() for other in others)]
