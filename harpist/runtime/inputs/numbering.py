"""Numbers text ids across workers. Each text goes to the worker that its hash picks."""

import numpy as np

from harpist.io.data.frame import Frame
from harpist.io.data.names import Names
from harpist.io.parsing.cells import Cells
from harpist.kernels.interner import Interner, hashes
from harpist.runtime.job.job import Job


class Numbering:
    """Numbers from 0 for the texts of all workers' `Names`, in order of first appearance.

    No worker holds all the texts. All workers make it together, and `len(numbering)` is the number
    of distinct texts.

    Args:
        job: The running job.
        names: This worker's texts, once the input has been read.

    Attributes:
        counts: How many rows of the whole input have each number.
        text_bytes: The length of all the distinct texts together, in UTF-8.
    """

    def __init__(self, job: Job, names: Names) -> None:
        self._job, self._owned = job, Interner()
        outgoing = {
            rank: (cells, names.encoder.tallies[rows])
            for rank, rows, cells in self._by_owner(names)
        }
        arrived = list(job.exchange(outgoing).values())
        codes = np.concatenate([self._owned.number(c.data, c.bounds) for c, _ in arrived])
        counts, places = np.concatenate([tallies for _, tallies in arrived]).T
        firsts = np.full(len(self._owned), np.iinfo(np.int64).max)
        np.minimum.at(firsts, codes, places)

        everyone = np.sort(np.concatenate(job.allgather(firsts)))
        self._numbers = np.searchsorted(everyone, firsts)
        mine = np.zeros(len(everyone), np.int64)
        np.add.at(mine, self._numbers[codes], counts)
        self.counts: np.ndarray = job.allreduce(mine)
        self.text_bytes: int = job.allreduce(int(Cells(*self._owned.bounded()).lengths.sum()))

    def __len__(self) -> int:
        return len(self.counts)

    def of(self, names: Names) -> np.ndarray:
        """Look up the numbers of some names. All workers call this together.

        Args:
            names: The names that were numbered, or any others, such as those of test data.

        Returns:
            The number for each of their codes, or `len(self)` for a text that has none.
        """
        shares, known = self._by_owner(names), np.append(self._numbers, len(self))
        asked = self._job.exchange({rank: cells for rank, _, cells in shares})
        answers = self._job.exchange(
            {
                rank: known.take(self._owned.number(cells.data, cells.bounds), mode="clip")
                for rank, cells in asked.items()
            }
        )
        numbers = np.empty(len(names), np.int64)
        for rank, rows, _ in shares:
            numbers[rows] = answers[rank]
        return numbers

    def per_id(self, **columns: np.ndarray) -> Frame:
        """Make a table that has a row for each number, to be returned as a result.

        Args:
            **columns: Arrays with a value for each number, by the names of their columns.

        Returns:
            This worker's part of the table, with the texts in a first column named `id`.
        """
        data, bounds = self._owned.bounded()
        ids = np.array(Cells(data, bounds[: len(self._numbers)]).texts(), object)
        mine = {name: column[self._numbers] for name, column in columns.items()}
        return Frame({"id": ids, **mine}, order=self._numbers)

    def texts(self) -> list[str]:
        """Gather all the texts on every worker. All workers call this together.

        Returns:
            The text of each number, in the order of the numbers.
        """
        ids = Frame.concatenate(self._job.allgather(self.per_id()))
        return ids["id"][np.argsort(np.asarray(ids.order))].tolist()

    def _by_owner(self, names: Names) -> list[tuple[int, np.ndarray, Cells]]:
        """Split names by hash. Lists each rank with the codes and the texts that it owns."""
        cells = names.encoder.cells()
        owners = (hashes(cells.data, cells.bounds) >> 32) % self._job.size
        shares = (np.flatnonzero(owners == rank) for rank in range(self._job.size))
        return [(rank, rows, cells.take(rows)) for rank, rows in enumerate(shares)]
