"""The groups that `--by` makes: which texts are one group, and in what order groups come."""

import math
import unicodedata
from collections.abc import Set

import numpy as np

from harpist import Coded, Job, Names
from harpist.algorithms.moments.marks import DOUBTFUL
from harpist.kernels import helper, kernel
from harpist.kernels.words import at, put
from harpist.learn.spelling import loosely, spelled
from harpist.text import quoted

_MIXER = 0x2545F4914F6CDD1D


class Groups:
    """Numbers this worker's groups as they come, and afterwards those of all workers in order."""

    def __init__(self, by: dict[str, Names]) -> None:
        self._by = by
        # For several columns: each group's codes, and a hash table of the groups' numbers.
        self._keys, self._slots = np.empty((0, len(by)), np.int32), np.empty(0, np.int32)
        self._count = 0
        self.labels: dict[str, Coded] = {}  # Once shared, each group's text in each column.

    def __len__(self) -> int:
        return self._count or len(next(iter(self._by.values())))

    def of(self, codes: np.ndarray) -> np.ndarray:
        """Give each row of a chunk its group on this worker."""
        if len(self._by) == 1:
            return codes[:, 0].astype(np.int64)
        if (most := self._count + len(codes)) > len(self._keys):
            known, room = self._keys[: self._count], 1 << most.bit_length()
            self._keys, self._count = np.empty((room, len(self._by)), np.int32), 0
            self._slots = np.full(2 * room, -1, np.int32)
            self._numbered(known)
        return self._numbered(codes[:, : len(self._by)])

    def _numbered(self, codes: np.ndarray) -> np.ndarray:
        """Look up some rows of codes in the hash table, which has room for all to be new."""
        groups, columns = np.empty(len(codes), np.int64), np.ascontiguousarray(codes.T)
        self._count = _number(columns, self._slots, self._keys, self._count, groups)
        return groups

    def shared(self, job: Job, marks: Set[str]) -> np.ndarray:
        """Set the `labels`, and return the number among them of each of this worker's groups."""
        codes = self._keys[: len(self)] if len(self._by) > 1 else np.arange(len(self))[:, None]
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


@kernel
def _number(
    columns: np.ndarray, slots: np.ndarray, keys: np.ndarray, count: int, groups: np.ndarray
) -> int:
    """Find each row's codes among `count` keys, or add them. Returns the new count."""
    (width, rows), mask = columns.shape, len(slots) - 1
    groups[:] = 0
    for column in range(width):  # The rows' hashes, for now.
        for row in range(rows):
            put(groups, row, (at(groups, row) + at(columns, column * rows + row)) * _MIXER)
    for row in range(rows):
        slot = at(groups, row) >> 32 & mask
        while at(slots, slot) >= 0 and _differs(keys, at(slots, slot), columns, row):
            slot = slot + 1 & mask
        if at(slots, slot) < 0:
            for column in range(width):
                keys[count, column] = columns[column, row]
            slots[slot], count = count, count + 1
        put(groups, row, at(slots, slot))
    return count


@helper
def _differs(keys: np.ndarray, key: int, columns: np.ndarray, row: int) -> bool:
    """Say whether a row's codes are other than a key's."""
    (width, rows), bits = columns.shape, 0
    for column in range(width):
        bits |= at(keys, key * width + column) ^ at(columns, column * rows + row)
    return bits != 0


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
