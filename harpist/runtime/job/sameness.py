"""Holds the rule that whatever is not sharded is the same on every worker."""

from collections.abc import Iterator, Mapping
from itertools import chain, pairwise

import numpy as np

from harpist.collective import Table
from harpist.collective.agreement import digest
from harpist.collective.collectives import Collectives
from harpist.collective.combiners import Value
from harpist.errors import CollectiveError
from harpist.io.data.frame import Frame
from harpist.io.data.rows import Rows
from harpist.io.results.matrices import bytes_of


def is_sharded(value: object) -> bool:
    """Whether each worker has its own part of such a value."""
    is_ordered = isinstance(value, Frame) and value.order is not None
    return is_ordered or isinstance(value, Table | Rows | Iterator)


def row_keys(shard: Frame | Rows) -> np.ndarray:
    """What orders a shard's rows among everyone's: a frame's order, or the row ids."""
    return np.asarray(shard.order if isinstance(shard, Frame) else shard.row_ids)


def by_key(shard: Value) -> Value:
    """The rows of a `Frame` with an order, a `Dense` or a `Sparse`, by ascending key."""
    keys = row_keys(shard)
    return shard[np.argsort(keys, kind="stable")] if (keys[1:] < keys[:-1]).any() else shard


def differences(job: Collectives, values: Mapping[str, object]) -> dict[str, int]:
    """The names whose values are not the master's everywhere, each with a rank that differs.

    Sharded values need only be of one type.
    """
    if job.size == 1:
        return {}
    mine = {
        name: type(value).__name__ if is_sharded(value) else digest(*_content(value))
        for name, value in values.items()
    }
    first, *others = job.allgather(mine)
    found = dict[str, int]()
    for rank, theirs in enumerate(others, 1):
        for name in sorted({name for name, _ in first.items() ^ theirs.items()}):
            found.setdefault(name, rank)
    return found


def require_same(job: Collectives, values: Mapping[str, object], where: str) -> None:
    """Raise on every worker if a value that is not sharded differs between them."""
    for name, rank in differences(job, values).items():
        raise CollectiveError(
            f"{name!r} in {where} differs between workers 0 and {rank}. Make it the same with "
            "allreduce or broadcast, or keep each worker's part in a Table or, if it has a value "
            "for each row, in Dense(values, row_ids)."
        )


def require_disjoint(job: Collectives, name: str, ids: np.ndarray) -> None:
    """Raise on every worker if an id is held twice, by one worker or by several."""
    ends = [(int(ids[0]), int(ids[-1]))] if len(ids) else []
    runs = job.allgather(ends if (ids[1:] > ids[:-1]).all() else None)
    if None not in runs and all(a[1] < b[0] for a, b in pairwise(sorted(chain(*runs)))):
        return
    holders = job.regroup(Table.from_rows(ids, np.ones(len(ids), np.int32)))
    doubled = np.concatenate(job.allgather(holders.ids[holders.rows > 1][:1]))
    if len(doubled):
        raise CollectiveError(
            f"id {doubled.min()} of {name!r} is held more than once, but each worker must hold "
            "its own part: regroup it, or keep it on one worker with reduce"
        )


def _content(value: Value) -> Iterator[str | np.ndarray]:
    """The texts and arrays that make up a value, for hashing."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield from (f"{value.dtype}{value.shape}", bytes_of(value))
    elif isinstance(value, np.ndarray | np.generic):
        yield repr(value.tolist())
    elif isinstance(value, list | tuple) and set(map(type, value)) == {str}:
        yield repr(list(value))  # Quickly, as it may be a vocabulary.
    elif isinstance(value, list | tuple):
        yield "["
        for item in value:
            yield from _content(item)
        yield "]"
    elif isinstance(value, Frame | Mapping) or hasattr(value, "iloc"):
        for key in value:
            yield repr(key)
            yield from _content(np.asarray(value[key]) if hasattr(value, "iloc") else value[key])
    elif hasattr(value, "tocsr"):
        matrix = value.tocsr()
        yield from _content([matrix.shape, matrix.indptr, matrix.indices, matrix.data])
    elif value is None or isinstance(value, str | bytes | int | float | complex):
        yield repr(value)
    else:
        yield type(value).__name__  # It cannot be saved, and saving it will say so.
