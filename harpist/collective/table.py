"""A worker's partitions, by id."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harpist.collective import combiners
from harpist.collective.bundle import Bundle, merge
from harpist.collective.combiners import Combiner

_ID_RANGE = range(-(2**63), 2**63)


@dataclass(slots=True)
class Partition:
    """An id and its data. Unpacks as a pair."""

    id: int
    data: Any

    def __iter__(self) -> Iterator[Any]:
        return iter((self.id, self.data))


class Table:
    """Maps 64-bit integer ids to partitions: NumPy arrays or, more slowly, any objects."""

    def __init__(self, combiner: Combiner = "sum") -> None:
        self.combiner = combiners.checked(combiner)
        self._held: Bundle | dict[int, Any] = {}  # A bundle is always one block.

    @classmethod
    def from_rows(cls, ids: ArrayLike, rows: ArrayLike, combiner: Combiner = "sum") -> "Table":
        """Partitions of one shape as one block, which is not copied if the ids ascend.

        The rows of a repeated id are combined in the order given.
        """
        ids, rows = as_ids(ids), np.asarray(rows)
        if rows.ndim == 0 or len(rows) != len(ids):
            raise ValueError(f"{len(ids)} ids need as many rows, not an array of {rows.shape}")
        table = cls(combiner)
        if (ids[1:] > ids[:-1]).all():
            return table._like(Bundle(ids, rows))
        order = np.argsort(ids, kind="stable")
        ids, rows = ids[order], rows[order]
        firsts = np.flatnonzero(np.concatenate([[True], ids[1:] != ids[:-1]]))
        if len(firsts) == len(ids):
            return table._like(Bundle(ids, rows))
        if combiners.is_elementwise(combiner) and combiners.is_numeric(rows):
            combined = combiners.ELEMENTWISE[combiner].reduceat(rows, firsts, dtype=rows.dtype)
            return table._like(Bundle(ids[firsts], combined))
        if combiner == "concat":
            groups = [g.reshape(-1, *rows.shape[2:]) for g in np.split(rows, firsts[1:])]
            return table._like(Bundle(ids[firsts], groups))
        for id, row in zip(ids.tolist(), rows, strict=True):
            table.add(id, row)
        return table

    def add(self, id: int, data: Any) -> None:
        """Hold `data` itself under `id`, or combine it with what the id already holds."""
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

    def __getitem__(self, id: int) -> Any:
        if isinstance(self._held, dict):
            return self._held[id]
        row = int(np.searchsorted(self._held.ids, _as_id(id)))
        if row == len(self) or self._held.ids[row] != id:
            raise KeyError(id)
        return self.rows[row, ...]

    def __setitem__(self, id: int, data: Any) -> None:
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

    def __reduce__(self) -> tuple[Any, ...]:
        return _table, (self._bundle(), self.combiner)

    # The collectives work on bundles, through the methods below.

    def _bundle(self) -> Bundle:
        if isinstance(self._held, Bundle):
            return self._held
        ids = sorted(self._held)
        return Bundle.of(np.array(ids, np.int64), [self._held[id] for id in ids])

    def _like(self, bundle: Bundle) -> "Table":
        """A new table with this one's combiner."""
        return _table(bundle, self.combiner)

    def _merged(self, bundles: list[Bundle]) -> "Table":
        return self._like(merge(bundles, self.combiner))

    def _by_id(self) -> dict[int, Any]:
        if isinstance(self._held, Bundle):
            self._held = dict(zip(self._held.ids.tolist(), self._held.values(), strict=True))
        return self._held


def _table(bundle: Bundle, combiner: Combiner) -> Table:
    table = Table(combiner)
    table._held = bundle
    if isinstance(bundle.data, list):
        table._by_id()
    return table


def as_ids(ids: ArrayLike) -> np.ndarray:
    array = np.asarray(sorted(ids) if isinstance(ids, set | frozenset) else ids)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"ids are a list of 64-bit integers, not {array.dtype} of {array.shape}")
    if array.dtype == np.uint64 and array.size:
        _as_id(array.max())
    return array.astype(np.int64)


def _as_id(id: int) -> int:
    id = operator.index(id)
    if id not in _ID_RANGE:
        raise OverflowError(f"id {id} does not fit in a signed 64-bit integer")
    return id
