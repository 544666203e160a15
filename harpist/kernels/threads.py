"""Lock-free threads, for models in which an example changes one row of each of two matrices."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any


class ThreadPool:
    """The rows of each matrix are cut into a group a thread. In a round, no group is used twice."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        if threads > 1:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(threads - 1)

    def rounds(self, work: Callable[[int, int], Any]) -> Iterator[list[Any]]:
        """Run work(thread, group) for every pair. Yields each round's results, by thread."""
        for round in range(self.threads):
            yield self.each(
                work, [(thread + round) % self.threads for thread in range(self.threads)]
            )

    def each(self, work: Callable[[int, Any], Any], shares: Sequence[Any]) -> list[Any]:
        """Run work(thread, its share) in every thread at once."""
        others = [self._pool.submit(work, t, shares[t]) for t in range(1, self.threads)]
        return [work(0, shares[0]), *(other.result() for other in others)]
