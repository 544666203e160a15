"""Sharded values on their way to a file: as frames, and gathered in order in bounded pieces."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from harpist.collective import Table
from harpist.errors import CollectiveError
from harpist.io.data.frame import Frame
from harpist.io.data.rows import Rows, Sparse
from harpist.runtime.job.job import Job
from harpist.runtime.job.sameness import require_disjoint

PIECE_CELLS = 1 << 19


def in_order(job: Job, shard: Any) -> Iterator[Any]:
    """On the master, everyone's `Frame` or `Rows` in pieces, of which there is at least one.

    All workers must iterate together; the others get nothing.
    """
    shard = _sorted(shard)
    keys = _keys(shard)
    # Each worker marks off its keys in short runs, and a piece spans `size` of anyone's runs.
    cells = (
        np.diff(shard.values.indptr) + 1
        if isinstance(shard, Sparse)
        else np.full(len(keys), len(shard.columns))
    )
    marks = keys[1:][np.diff(cells.cumsum() // max(1, PIECE_CELLS // job.size)) > 0]
    edges = np.unique(np.concatenate(job.allgather(marks)))[job.size - 1 :: job.size]
    cuts = [0, *np.searchsorted(keys, edges).tolist(), len(keys)]
    for start, stop in pairwise(cuts):
        if pieces := list(job.exchange({0: shard[start:stop]}).values()):
            yield _sorted(shard.concatenate([each for each in pieces if len(each)] or pieces[:1]))


def table_as_frame(job: Job, name: str, table: Table) -> Frame:
    """`id, value`; for arrays `id, value_1, ...`, or if ragged `id, position, value`."""
    require_disjoint(job, name, table.ids)
    arrays = [np.asarray(values) for values in table._bundle().arrays()] if len(table) else []
    is_block = isinstance(table._bundle().data, np.ndarray)
    mine = {(array[0].size if is_block else array.size, array.dtype.str) for array in arrays}
    layouts = set().union(*job.allgather(mine)) or {(1, "f8")}
    sizes = {size for size, _ in layouts}
    dtype = np.result_type(*(kind for _, kind in layouts))
    if dtype.hasobject:
        raise CollectiveError(f"the table {name!r} holds Python objects, which cannot be written")
    values = np.concatenate([np.empty(0, dtype), *arrays], axis=None)
    if len(sizes) > 1:
        counts = np.array([np.size(partition.data) for partition in table], np.int64)
        ids = np.repeat(table.ids, counts)
        positions = np.arange(len(ids)) - np.repeat(counts.cumsum() - counts, counts)
        return Frame({"id": ids, "position": positions, "value": values}, order=ids)
    return Frame(
        {"id": table.ids, **_value_columns(values.reshape(len(table), sizes.pop()))},
        order=table.ids,
    )


def matrix_as_frame(rows: Rows) -> Frame:
    """For Parquet. A sparse row is its entries, after one in column -1 that marks the row."""
    if not isinstance(rows, Sparse):
        width = int(np.prod(rows.values.shape[1:]))
        return Frame(_value_columns(rows.values.reshape(len(rows), width)), order=rows.row_ids)
    matrix, starts = rows.values, rows.values.indptr[:-1]
    entries = {
        "column": np.insert(matrix.indices, starts, -1),
        "value": np.insert(matrix.data, starts, 0),
    }
    return Frame(entries, order=np.repeat(rows.row_ids, np.diff(matrix.indptr) + 1))


def _value_columns(rows: np.ndarray) -> dict[str, np.ndarray]:
    if rows.shape[1] == 1:
        return {"value": rows[:, 0]}
    return {f"value_{position}": column for position, column in enumerate(rows.T, 1)}


def _sorted(shard: Any) -> Any:
    keys = _keys(shard)
    return shard[np.argsort(keys, kind="stable")] if (keys[1:] < keys[:-1]).any() else shard


def _keys(shard: Any) -> np.ndarray:
    return np.asarray(shard.order if isinstance(shard, Frame) else shard.row_ids)
