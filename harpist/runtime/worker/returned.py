"""What a plugin returned, on its way to files: checked, and made alike on all workers."""

import numbers
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from harpist.collective import Table
from harpist.collective.combiners import Value
from harpist.errors import CollectiveError, JobError
from harpist.io.data.frame import Frame, as_text, held
from harpist.io.data.rows import Dense, Rows, Sparse, widened
from harpist.io.results.parquet_parts import ORDER_COLUMN, value_columns
from harpist.runtime.job.job import Job
from harpist.runtime.job.sameness import (
    by_key,
    is_sharded,
    require_disjoint,
    require_same,
    row_keys,
)


class _Layout(NamedTuple):
    """What a worker tells the others about its rows of a matrix."""

    rows: int
    row_shape: tuple[int, ...]
    dtype: np.dtype
    id_range: tuple[int, int] | None  # The lowest and the highest, if its rows have any.
    is_transposed: bool


def agreed_values(job: Job, returned: object) -> dict[str, Value]:
    """The values to save, in the master's order. Other workers may have only the sharded ones."""
    if returned is not None and not isinstance(returned, Mapping):
        raise JobError(f"a plugin returns a dict or nothing, not a {type(returned).__name__}")
    values = {name: _normal(value) for name, value in (returned or {}).items()}
    has_result = job.allgather(returned is not None)
    if job.size == 1 or any(has_result[1:]):
        require_same(job, values, "the plugin's result")
    else:  # The master speaks for all, as it may after `job.reduce`.
        empty = job.broadcast({k: _emptied(k, v) for k, v in values.items() if is_sharded(v)})
        values = values if job.rank == 0 else empty
    return {name: values[name] for name in job.broadcast(list(values)) if name in values}


def agreed_rows(
    job: Job, name: str, rows: Rows, lowest_id: int | None = None
) -> tuple[Rows, int, int]:
    """The rows with everyone's width and type, and with ids, in rank order if they had none.

    The ids are raised to `lowest_id` or above. Also returns the number of everyone's rows, and the
    first id above all of theirs.
    """
    ids, values = rows.row_ids, rows.values
    id_range = (int(ids.min()), int(ids.max())) if len(ids) else None
    is_transposed = isinstance(rows, Sparse) and rows.is_transposed
    mine = _Layout(len(rows), values.shape[1:], values.dtype, id_range, is_transposed)
    everyone: list[_Layout] = job.allgather(mine)
    filled = [layout for layout in everyone if layout.rows] or everyone
    count, ranges = sum(each.rows for each in filled), [e.id_range for e in filled if e.id_range]
    if ranges and len(ranges) < len(filled):
        raise JobError(f"the rows of {name!r} have row_ids on some workers, but not on all")
    if len({layout.is_transposed for layout in filled}) > 1:
        raise JobError(f"the rows of {name!r} are transposed on some workers, but not on all")
    if ranges:
        require_disjoint(job, name, ids)
    else:
        ids = sum(layout.rows for layout in everyone[: job.rank]) + np.arange(len(rows))
        ranges = [(0, count - 1)]
    shift = 0 if lowest_id is None else max(0, lowest_id - min(low for low, _ in ranges))
    next_id = shift + max(high for _, high in ranges) + 1

    shapes, dtype = {e.row_shape for e in filled}, np.result_type(*(e.dtype for e in filled))
    if isinstance(rows, Sparse):
        values = widened(values, max(shapes)[0]).astype(dtype, copy=False)
        return Sparse(values, ids + shift, is_transposed=filled[0].is_transposed), count, next_id
    if len(shapes) > 1:
        raise JobError(f"the rows of {name!r} differ in shape between workers: {shapes}")
    values = values.reshape(len(rows), *shapes.pop()).astype(dtype, copy=False)
    return Dense(values, ids + shift), count, next_id


def agreed_rounds(job: Job, name: str, rounds: Iterator[object]) -> Iterator[tuple[Sparse, int]]:
    """Each round's agreed rows, with ids above those before, and the number of everyone's."""
    first, next_id = None, None
    for given in chain([next(rounds, None)], rounds):  # There must be one.
        if not isinstance(given, Sparse):
            raise JobError(f"the result {name!r} is an iterator, which must yield Sparse rows")
        rows, count, next_id = agreed_rows(job, name, given, next_id)
        assert isinstance(rows, Sparse)
        width, dtype = rows.values.shape[1], rows.values.dtype
        first = first or (width, dtype)
        if count and (width > first[0] or not np.can_cast(dtype, first[1])):
            raise JobError(
                f"a round of {name!r} has {width:,} columns of {dtype}, which do not fit the "
                f"first round's {first[0]:,} of {first[1]}"
            )
        rows.values = widened(rows.values, first[0]).astype(first[1], copy=False)
        yield rows, count


def agreed_frame(job: Job, name: str, frame: Frame) -> tuple[Frame, int]:
    """The frame with everyone's columns and types, and the number of everyone's rows."""
    if ORDER_COLUMN in frame.columns:
        raise JobError(f"the column name {ORDER_COLUMN} of {name!r} is Harpist's own; rename it")
    types = column_types(frame)
    blanks = {column for column in frame if types[column] == "text" and _is_blank(frame, column)}
    everyone = job.allgather((len(frame), types, blanks))
    filled = [(types, blanks) for rows, types, blanks in everyone if rows] or [everyone[0][1:]]
    if any(list(types) != list(filled[0][0]) for types, _ in filled):
        raise JobError(f"the columns of {name!r} differ between workers")
    total = sum(rows for rows, _, _ in everyone)
    if len(frame) and all(each == (types, set()) for each in filled):
        return frame, total
    columns = {}
    for column in filled[0][0]:
        kinds = {types[column] for types, blanks in filled if column not in blanks} or {"text"}
        has_blanks = any(column in blanks for _, blanks in filled)
        cells = frame[column] if len(frame) else np.empty(0)
        if "text" in kinds:
            columns[column] = cells if cells.dtype.hasobject else as_text(cells)
        elif column in blanks:  # All that this worker has of a numeric column is missing.
            columns[column] = np.full(len(cells), np.nan, np.result_type(*kinds, np.nan))
        else:
            dtype = np.result_type(*kinds, *[np.nan] * has_blanks)
            columns[column] = cells.astype(dtype, copy=False)
    return Frame(columns, frame.order), total


def _is_blank(frame: Frame, column: str) -> bool:
    """Whether a column of text has only empty cells. Its first nearly always tells."""
    return not any(np.asarray(held(frame, column)[:1])) and not any(frame[column])


def column_types(frame: Frame) -> dict[str, str]:
    """For each column, "text" or the name of its NumPy type."""
    types = {column: held(frame, column).dtype for column in frame}
    return {column: "text" if kind.hasobject else kind.name for column, kind in types.items()}


def first_rows(job: Job, frame: Frame, count: int) -> Frame | None:
    """On the master, the first rows of everyone's sorted frames."""
    keys = row_keys(frame)
    last = job.allreduce(keys[count - 1] if len(keys) >= count else np.iinfo(np.int64).max, "min")
    heads = job.gather(frame[: min(count, int(np.searchsorted(keys, last, side="right")))])
    return by_key(Frame.concatenate(heads))[:count] if heads else None


def table_as_frame(job: Job, name: str, table: Table) -> Frame:
    """A table's partitions as rows of `id, value`.

    Arrays of one size give `id, value_1, ...`, and ragged ones `id, position, value`.
    """
    require_disjoint(job, name, table.ids)
    arrays = [np.asarray(values) for values in table.bundle().arrays()] if len(table) else []
    is_block = isinstance(table.bundle().data, np.ndarray)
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
    columns = value_columns(values.reshape(len(table), sizes.pop()))
    return Frame({"id": table.ids, **columns}, order=table.ids)


def _normal(value: Value) -> Value:
    """Python numbers for NumPy's, frames for pandas', and arrays for lists of numbers."""
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(float), np.nan) if np.ma.is_masked(value) else value.data
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        return value.item()
    if hasattr(value, "iloc"):
        table = value.to_frame() if value.ndim == 1 else value
        is_counted = table.index.name is None and table.index.dtype.kind == "i"
        table = table.reset_index(drop=is_counted)
        return Frame({name: table[name].to_numpy() for name in table})
    is_listed = isinstance(value, list | tuple) and len(value) > 0
    if is_listed and all(isinstance(item, numbers.Real) for item in value):
        return np.asarray(value)
    return value


def _emptied(name: str, shard: Value) -> Value:
    """A shard of the same kind without rows, for the workers that returned nothing."""
    if isinstance(shard, Iterator):
        raise JobError(f"the result {name!r} is an iterator, so every worker must return one")
    return Table() if isinstance(shard, Table) else shard[:0]
