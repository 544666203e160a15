"""Holds the rule that whatever is not sharded is the same on every worker."""

from collections.abc import Iterator, Mapping
from itertools import chain, pairwise
from typing import Any

import numpy as np

from harpist.collective import Table
from harpist.collective.agreement import digest
from harpist.collective.collectives import Collectives
from harpist.errors import CollectiveError
from harpist.io.data.frame import Frame
from harpist.io.data.rows import Rows


def is_sharded(value: Any) -> bool:
    is_ordered = isinstance(value, Frame) and value.order is not None
    return is_ordered or isinstance(value, Table | Rows | Iterator)


def require_same(job: Collectives, values: Mapping[str, Any], where: str) -> None:
    if job.size == 1:
        return
    mine = {
        name: type(value).__name__ if is_sharded(value) else digest(*_content(value))
        for name, value in values.items()
    }
    everyone = job.allgather(mine)
    for rank, theirs in enumerate(everyone):
        for name in sorted(everyone[0].keys() | theirs.keys()):
            if everyone[0].get(name) != theirs.get(name):
                raise CollectiveError(
                    f"{name!r} in {where} differs between workers 0 and {rank}. Make it the same "
                    "with allreduce or broadcast, or keep each worker's part in a Table."
                )


def require_disjoint(job: Collectives, name: str, ids: np.ndarray) -> None:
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


def _content(value: Any) -> Iterator[str | np.ndarray]:
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield from (
            f"{value.dtype}{value.shape}",
            value.reshape(-1).view(np.uint8)
            if value.flags.c_contiguous
            else np.frombuffer(value.tobytes(), np.uint8),
        )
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
