"""Lock-free threads, for models in which an example changes one row of each of two matrices."""

from collections.abc import Callable, Iterator
from typing import Any


class BlockSchedule:
    """The rows of each matrix are cut into a group a thread. In a round, no group is used twice."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        if threads > 1:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(threads - 1)

    def rounds(self, work: Callable[[int, int], Any]) -> Iterator[list[Any]]:
        """Run work(thread, group) for every pair. Yields each round's results, by thread."""
        threads = self.threads
        for round in range(threads):
            others = [self._pool.submit(work, t, (t + round) % threads) for t in range(1, threads)]
            yield [work(0, round), *(other.result() for other in others)]
