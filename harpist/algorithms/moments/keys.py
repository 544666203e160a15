"""The groups that `--by` makes: which texts are one group, and in what order groups come."""

import math
import unicodedata
from collections.abc import Set

import numpy as np

from harpist import Coded, Job, Names
from harpist.algorithms.moments.marks import DOUBTFUL
from harpist.learn.spelling import loosely, spelled
from harpist.text import quoted


class Groups:
    """Numbers this worker's groups as they come, and afterwards those of all workers in order."""

    def __init__(self, by: dict[str, Names]) -> None:
        self._by = by
        self._known: dict[tuple[int, ...], int] = {}  # For several columns, by their codes.
        self.labels: dict[str, Coded] = {}  # Once shared, each group's text in each column.

    def __len__(self) -> int:
        return len(self._known) or len(next(iter(self._by.values())))

    def of(self, codes: np.ndarray) -> np.ndarray:
        """Give each row of a chunk its group on this worker."""
        if len(self._by) == 1:
            return codes[:, 0].astype(np.int64)
        known, rows = self._known, zip(*codes[:, : len(self._by)].T.tolist(), strict=True)
        return np.array([known.setdefault(row, len(known)) for row in rows])

    def shared(self, job: Job, marks: Set[str]) -> np.ndarray:
        """Set the `labels`, and return the number among them of each of this worker's groups."""
        codes = np.array(list(self._known) or range(len(self)), int).reshape(-1, len(self._by))
        values, ranks = {}, []
        for (column, names), own in zip(self._by.items(), codes.T, strict=True):
            values[column], places = _ranked(job, names.texts(), marks)
            ranks.append(places[own])
            if job.rank == 0:
                _note_lookalikes(job, column, values[column])
        shares = job.allgather(np.column_stack(ranks))
        keys, numbers = np.unique(np.concatenate(shares), axis=0, return_inverse=True)
        self.labels = {name: Coded(values[name], keys[:, n]) for n, name in enumerate(values)}
        return numbers.ravel()[sum(map(len, shares[: job.rank])) :][: len(codes)]


def _ranked(job: Job, texts: list[str], marks: Set[str]) -> tuple[list[str], np.ndarray]:
    """Sort all workers' values of a column, and find the place of each of this worker's texts."""
    mine = ["" if text in marks else unicodedata.normalize("NFC", spelled(text)) for text in texts]
    sizes = {value: _size(value) for value in set[str]().union(*job.allgather({*mine}))}
    others = {value for value, size in sizes.items() if size == math.inf}
    if others != sizes.keys() and (blanks := others & DOUBTFUL) == others - {""}:
        # Among numbers, NA is missing.
        mine = ["" if value in blanks else value for value in mine]
        sizes = {"" if value in blanks else value: size for value, size in sizes.items()}
    values = sorted(sizes, key=lambda value: (sizes[value], value))
    places = {value: place for place, value in enumerate(values)}
    return values, np.array([places[value] for value in mine], int)


def _size(text: str) -> float:
    """Give the key by which numbers sort by size, before all other texts."""
    try:
        return math.inf if math.isnan(number := float(text)) else number
    except ValueError:
        return math.inf


def _note_lookalikes(job: Job, column: str, values: list[str]) -> None:
    """Show the first two values that may be spellings of one group."""
    firsts: dict[str, str] = {}
    for value in values:
        if (first := firsts.setdefault(loosely(value).rstrip("."), value)) != value:
            job.note(
                f"In column {quoted(column)}, {quoted(first)} and {quoted(value)} look alike, "
                "but are spelled differently. Each is a group of its own."
            )
            return
