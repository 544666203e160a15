"""Numbers for ids such as users and items, of which each has one spelling."""

from collections.abc import Sequence

import numpy as np

from harpist.io.data.names import Names
from harpist.io.parsing.cells import Cells
from harpist.learn.spelling import spelled
from harpist.runtime.inputs.numbering import Numbering
from harpist.runtime.job.job import Job
from harpist.text.spelling import quoted

__all__ = ["IdNumbering", "names_of", "note_points"]


class IdNumbering(Numbering):
    """A `Numbering` for which `7.0` is the id `7`, as in a file that pandas wrote. `007` is not.

    Args:
        job: As for `Numbering`.
        names: As for `Numbering`.
        sharded: As for `Numbering`.
    """

    def __init__(self, job: Job, names: Names, *, sharded: bool = False) -> None:
        super().__init__(job, _respelled(names)[0], sharded=sharded)

    def of(self, names: Names) -> np.ndarray:
        """Look up the numbers of some names. All workers call this together.

        Args:
            names: As for `Numbering.of`.

        Returns:
            The number for each of their codes, or `len(self)` for an id that has none.
        """
        note_points(self._job, names)
        names, codes = _respelled(names)
        return super().of(names)[codes]


def names_of(
    texts: Sequence[str], counts: np.ndarray, places: np.ndarray
) -> tuple[Names, np.ndarray]:
    """Make `Names` of texts that were not read as one column, such as a model's ids and new ones.

    Args:
        texts: This worker's texts. They may repeat.
        counts: The rows of each.
        places: Where each first occurs, as whole numbers. A `Numbering` follows their order, so
            different texts need different places, on whichever worker they are.

    Returns:
        The names, and the code of each text.
    """
    names = Names()
    codes = names.encoder.encode(Cells.of_texts(texts), 0)
    totals, firsts = names.encoder.tallies.T
    totals[:], firsts[:] = 0, np.iinfo(np.int64).max
    np.add.at(totals, codes, counts)
    np.minimum.at(firsts, codes, places)
    return names, codes


def note_points(job: Job, names: Names) -> None:
    """Tell the user if ids such as `7.0` are taken for whole numbers. All workers must call.

    Args:
        job: The running job.
        names: This worker's ids.
    """
    mine = min((id for id in _with_points(names) if spelled(id) != id), default=None)
    if id := min(filter(None, job.allgather(mine)), default=None):
        job.note(f"An id that is spelled like {quoted(id)} is taken for {quoted(spelled(id))}.")


def _with_points(names: Names) -> list[str]:
    """The ids that end in `.0`."""
    cells = names.encoder.cells()
    codes = np.flatnonzero(cells.lengths > 2)
    points, zeros = (cells.data[cells.bounds[codes, 1] - back] for back in (2, 1))
    return cells.take(codes[(points == ord(".")) & (zeros == ord("0"))]).texts()


def _respelled(names: Names) -> tuple[Names, np.ndarray | slice]:
    """The names without the `.0` of whole numbers, and the new code of each old one."""
    if not _with_points(names):
        return names, slice(None)
    texts = [spelled(it) if it.endswith(".0") else it for it in names.texts()]
    return names_of(texts, *names.encoder.tallies[: len(names)].T)
