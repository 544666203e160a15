"""Numbers text ids across workers. Each text goes to the worker that its hash picks."""

import numpy as np

from harpist.io.data.frame import Frame
from harpist.io.data.names import Names
from harpist.io.parsing.cells import Cells
from harpist.kernels.interner import Interner, hashes
from harpist.runtime.job.job import Job


class Numbering:
    """Everyone's `Names`, numbered from 0 as they first appear in the input.

    No worker holds all the texts. All must make it, and call `of`, together.
    """

    def __init__(self, job: Job, names: Names) -> None:
        self._job, self._owned = job, Interner()
        outgoing = {
            rank: (cells, names._tallies[rows]) for rank, rows, cells in self._shares(names)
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
        self.counts: np.ndarray = job.allreduce(mine)  # By number, in the whole input.

    def __len__(self) -> int:
        return len(self.counts)

    def of(self, names: Names) -> np.ndarray:
        """The number for each code of these or any other names; `len(self)` for an unknown one."""
        shares, known = self._shares(names), np.append(self._numbers, len(self))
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
        """This worker's part of a table with a row a number: its `id`, and each column's value."""
        data, bounds = self._owned.bounded()
        ids = np.array(Cells(data, bounds[: len(self._numbers)]).texts(), object)
        mine = {name: column[self._numbers] for name, column in columns.items()}
        return Frame({"id": ids, **mine}, order=self._numbers)

    def texts(self) -> list[str]:
        """All of them, on every worker."""
        ids = Frame.concatenate(self._job.allgather(self.per_id()))
        return ids["id"][np.argsort(np.asarray(ids.order))].tolist()

    def _shares(self, names: Names) -> list[tuple[int, np.ndarray, Cells]]:
        cells = names._cells()
        owners = (hashes(cells.data, cells.bounds) >> 32) % self._job.size
        shares = (np.flatnonzero(owners == rank) for rank in range(self._job.size))
        return [(rank, rows, cells.take(rows)) for rank, rows in enumerate(shares)]
