"""Numbers text ids across workers. Each text goes to the worker that its hash picks."""

import numpy as np

from harpist.collective import Table
from harpist.collective.routing import by_rank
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
        sharded: Leave out `counts`, so that nothing on a worker grows with all the ids.

    Attributes:
        counts: How many rows of the whole input have each number.
        share: This worker's run of the numbers, as a `range`. The runs are about equally long.
        share_counts: How many rows of the whole input have each number of that run.
        text_bytes: The length of all the distinct texts together, in UTF-8.
    """

    def __init__(self, job: Job, names: Names, *, sharded: bool = False) -> None:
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
        totals = np.zeros(len(firsts), np.int64)
        np.add.at(totals, codes, counts)

        self._numbers = _ranks(job, firsts)
        own_bytes = int(Cells(*self._owned.bounded()).lengths.sum())
        self._count, self.text_bytes = job.allreduce((len(firsts), own_bytes))
        run = max(1, -(-self._count // job.size))
        self.share = range(self._count)[job.rank * run : (job.rank + 1) * run]
        numbers, totals = job.regroup_rows(self._numbers, totals, owner=lambda keys: keys // run)
        self.share_counts = np.empty(len(self.share), np.int64)
        self.share_counts[numbers - self.share.start] = totals
        if not sharded:
            self.counts: np.ndarray = np.concatenate(job.allgather(self.share_counts))

    def __len__(self) -> int:
        return int(self._count)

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

    def per_id(self, **columns: np.ndarray | Table) -> Frame:
        """Make a table that has a row for each number, to be returned as a result.

        Args:
            **columns: By the names of their columns, arrays with a value for each number, or
                tables that the workers share them out in. With a table, all workers must call.

        Returns:
            This worker's part of the table, with the texts in a first column named `id`.
        """
        data, bounds = self._owned.bounded()
        ids = np.array(Cells(data, bounds[: len(self._numbers)]).texts(), object)
        mine = {name: self._own_values(column) for name, column in columns.items()}
        return Frame({"id": ids, **mine}, order=self._numbers)

    def texts(self) -> list[str]:
        """Gather all the texts on every worker. All workers call this together.

        Returns:
            The text of each number, in the order of the numbers.
        """
        ids = Frame.concatenate(self._job.allgather(self.per_id()))
        return ids["id"][np.argsort(np.asarray(ids.order))].tolist()

    def _own_values(self, column: np.ndarray | Table) -> np.ndarray:
        """Pick or fetch a column's values for the texts that this worker owns."""
        if not isinstance(column, Table):
            return column[self._numbers]
        pulled = self._job.pull(self._numbers, column)
        return pulled.rows[np.searchsorted(pulled.ids, self._numbers)]

    def _by_owner(self, names: Names) -> list[tuple[int, np.ndarray, Cells]]:
        """Split names by hash. Lists ranks with the codes and texts that they own, and this one."""
        cells = names.encoder.cells()
        owners = ((hashes(cells.data, cells.bounds) >> 32) % self._job.size).astype(np.int64)
        shares = {self._job.rank: owners[:0]} | dict(by_rank(owners))
        return [(rank, rows, cells.take(rows)) for rank, rows in shares.items()]


def _ranks(job: Job, keys: np.ndarray) -> np.ndarray:
    """Find each key's position among all workers' keys, which are distinct.

    Each key travels with its row and its worker as one number, by which its position gets back.
    """
    _, homes = job.sort_rows(keys, np.arange(len(keys)) * job.size + job.rank)
    homes, positions = job.regroup_rows(homes, job.scan(len(homes)) + np.arange(len(homes)))
    ranks = np.empty(len(keys), np.int64)
    ranks[homes // job.size] = positions
    return ranks
