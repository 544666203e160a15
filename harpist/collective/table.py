"""A worker's partitions, by id."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from harpist.collective import combiners
from harpist.collective.bundle import Bundle
from harpist.collective.combiners import Combiner, Value

_ID_RANGE = range(-(2**63), 2**63)


@dataclass(slots=True)
class Partition:
    """An id and its data. It unpacks as a pair.

    Attributes:
        id: The id.
        data: An array, or any other value.
    """

    id: int
    data: Value

    def __iter__(self) -> Iterator[Value]:
        return iter((self.id, self.data))


class Table:
    """One worker's partitions by their 64-bit ids: NumPy arrays or, more slowly, any objects.

    `table[id]` gets or replaces a partition, and iterating gives each `Partition` by ascending id.

    Args:
        combiner: How two partitions of one id become one: "sum", "min", "max", "concat", or an
            associative function of two partitions.

    Attributes:
        combiner: The one that it was given.
    """

    def __init__(self, combiner: Combiner = "sum") -> None:
        self.combiner = combiners.checked(combiner)
        self._held: Bundle | dict[int, Value] = {}  # A bundle is always one block.

    @classmethod
    def from_rows(cls, ids: ArrayLike, rows: ArrayLike, combiner: Combiner = "sum") -> "Table":
        """Make a table whose partitions have one shape, and so travel as one block.

        Args:
            ids: An id for each row. The rows of a repeated id are combined in the order given.
            rows: An array with a partition in each row. It is not copied if the ids ascend.
            combiner: As for `Table`.

        Returns:
            The table.
        """
        ids, rows = as_ids(ids), np.asarray(rows)
        if rows.ndim == 0 or len(rows) != len(ids):
            raise ValueError(f"{len(ids)} ids need as many rows, not an array of {rows.shape}")
        table = cls(combiner)
        if (ids[1:] > ids[:-1]).all():
            return table.like(Bundle(ids, rows))
        order = np.argsort(ids, kind="stable")
        ids, rows = ids[order], rows[order]
        firsts = np.flatnonzero(np.concatenate([[True], ids[1:] != ids[:-1]]))
        if len(firsts) == len(ids):
            return table.like(Bundle(ids, rows))
        if combiners.is_elementwise(combiner) and combiners.is_numeric(rows):
            combined = combiners.ELEMENTWISE[combiner].reduceat(rows, firsts, dtype=rows.dtype)
            if combiner == "sum" and combiners.may_overflow(rows, len(ids) - len(firsts) + 1):
                combiners.require_exact(combined, np.add.reduceat(rows.astype(object), firsts))
            return table.like(Bundle(ids[firsts], combined))
        if combiner == "concat":
            groups = [g.reshape(-1, *rows.shape[2:]) for g in np.split(rows, firsts[1:])]
            return table.like(Bundle(ids[firsts], groups))
        for id, row in zip(ids.tolist(), rows, strict=True):
            table.add(id, row)
        return table

    def add(self, id: int, data: Value) -> None:
        """Add a partition, or combine it with the one that its id already has.

        Args:
            id: A signed 64-bit integer.
            data: The partition, which is not copied.
        """
        id, data = _as_id(id), combiners.as_partition(data, self.combiner)
        held = self._by_id()
        held[id] = combiners.combine(self.combiner, id, held[id], data) if id in held else data

    @property
    def ids(self) -> np.ndarray:
        """The ids held here, ascending."""
        if isinstance(self._held, dict):
            return np.array(sorted(self._held), np.int64)
        ids = self._held.ids.view()
        ids.flags.writeable = False
        return ids

    @property
    def rows(self) -> np.ndarray:
        """The partitions stacked in the order of `ids`: the block itself, if this is one."""
        if isinstance(self._held, dict):
            return np.array([partition.data for partition in self])
        return np.asarray(self._held.data)

    def __getitem__(self, id: int) -> Value:
        if isinstance(self._held, dict):
            return self._held[id]
        row = int(np.searchsorted(self._held.ids, _as_id(id)))
        if row == len(self) or self._held.ids[row] != id:
            raise KeyError(id)
        return self.rows[row, ...]

    def __setitem__(self, id: int, data: Value) -> None:
        self._by_id()[_as_id(id)] = combiners.as_partition(data, self.combiner)

    def __contains__(self, id: int) -> bool:
        try:
            self[id]
        except KeyError:
            return False
        return True

    def __len__(self) -> int:
        return len(self._held)

    def __iter__(self) -> Iterator[Partition]:
        if isinstance(self._held, dict):
            return (Partition(id, self[id]) for id in sorted(self._held))
        return map(Partition, self._held.ids.tolist(), self._held.values())

    def __repr__(self) -> str:
        return f"<Table of {len(self)} partitions, combiner {self.combiner!r}>"

    def __reduce__(self) -> tuple[Value, ...]:
        return _table, (self.bundle(), self.combiner)

    # The collectives work through the methods below, which are no part of the public API.

    def bundle(self) -> Bundle:
        """The partitions in the form in which they travel."""
        if isinstance(self._held, Bundle):
            return self._held
        ids = sorted(self._held)
        return Bundle.of(np.array(ids, np.int64), [self._held[id] for id in ids])

    def like(self, bundle: Bundle) -> "Table":
        """A new table of these partitions, with this one's combiner."""
        return _table(bundle, self.combiner)

    def hold(self, bundle: Bundle) -> None:
        """Hold these partitions in place of the present ones."""
        self._held = bundle
        if isinstance(bundle.data, list):
            self._by_id()

    @property
    def block(self) -> Bundle | None:
        """The partitions, if they are held as one block."""
        return self._held if isinstance(self._held, Bundle) else None

    def _by_id(self) -> dict[int, Value]:
        """The partitions as a dict, which the table holds from now on."""
        if isinstance(self._held, Bundle):
            self._held = dict(zip(self._held.ids.tolist(), self._held.values(), strict=True))
        return self._held


def _table(bundle: Bundle, combiner: Combiner) -> Table:
    """A table of a bundle's partitions."""
    table = Table.__new__(Table)  # The combiner has been checked.
    table.combiner = combiner
    table.hold(bundle)
    return table


def as_ids(ids: ArrayLike) -> np.ndarray:
    """The ids as an array of int64, or an error if they are not whole numbers that fit."""
    array = np.asarray(sorted(ids) if isinstance(ids, set | frozenset) else ids)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"ids are a list of 64-bit integers, not {array.dtype} of {array.shape}")
    if array.dtype == np.uint64 and array.size:
        _as_id(array.max())
    return array.astype(np.int64)


def _as_id(id: int) -> int:
    """One id as a Python integer, or an error if it does not fit in 64 bits."""
    id = operator.index(id)
    if id not in _ID_RANGE:
        raise OverflowError(f"id {id} does not fit in a signed 64-bit integer")
    return id
