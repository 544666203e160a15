"""Sharded values as a Parquet file for each worker."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, TYPE_CHECKING

import numpy as np

from harpist.io.data.frame import Frame
from harpist.io.data.rows import Rows, Sparse
from harpist.io.results.entries import FileEntry, returned_shape

if TYPE_CHECKING:
    import pyarrow as pa
    from scipy.sparse import csr_array

Opener = Callable[[], IO[bytes]]

ORDER_COLUMN = "_order"  # Where each row belongs in the whole.


def matrix_as_frame(rows: Rows) -> Frame:
    """Rows as a part's columns. A sparse row is a marker in column -1, then its entries."""
    if not isinstance(rows, Sparse):
        width = int(np.prod(rows.values.shape[1:]))
        return Frame(value_columns(rows.values.reshape(len(rows), width)), order=rows.row_ids)
    matrix, starts = rows.values, rows.values.indptr[:-1]
    entries = {
        "column": np.insert(matrix.indices, starts, -1),
        "value": np.insert(matrix.data, starts, 0),
    }
    return Frame(entries, order=np.repeat(rows.row_ids, np.diff(matrix.indptr) + 1))


def value_columns(rows: np.ndarray) -> dict[str, np.ndarray]:
    """A matrix's columns by name: `value`, or else `value_1`, `value_2` and so on."""
    if rows.shape[1] == 1:
        return {"value": rows[:, 0]}
    return {f"value_{position}": column for position, column in enumerate(rows.T, 1)}


def write_parquet(stream: IO[bytes], frames: Iterable[Frame]) -> None:
    """Write one worker's part. There must be a frame, and all must have the same types."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.table(frame).append_column(ORDER_COLUMN, [frame.order]) for frame in frames)
    first = next(tables)
    with pq.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def read_parts(
    parts: Sequence[Opener], entry: FileEntry, rows: np.ndarray | None
) -> Frame | np.ndarray | csr_array:
    """Read a whole value or, without holding the rest, the rows at ascending positions."""
    if rows is None:
        value: csr_array = _assembled(list(_batches(parts)), entry)
        return value.T.tocsr() if entry.get("transposed") else value
    batches = _batches(parts, [ORDER_COLUMN])
    if entry["kind"] == "sparse":  # All the entries of a row have its key.
        keys = np.unique(np.concatenate([np.unique(batch[ORDER_COLUMN]) for batch in batches]))
        kept = [b.filter(np.isin(b[ORDER_COLUMN], keys[rows])) for b in _batches(parts)]
        return _assembled(kept, entry)
    keys = np.concatenate([batch[ORDER_COLUMN].to_numpy() for batch in batches])
    is_wanted, kept, seen = np.zeros(len(keys), bool), [], 0
    is_wanted[np.argsort(keys, kind="stable")[rows]] = True  # Several rows may have one key.
    for batch in _batches(parts):
        kept.append(batch.filter(is_wanted[seen : seen + len(batch)]))
        seen += len(batch)
    return _assembled(kept, entry)


def _batches(parts: Sequence[Opener], columns: list[str] | None = None) -> Iterator[pa.Table]:
    """Each part's rows in small tables, after an empty one that has its types."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    for part in parts:
        with part() as stream:
            file = pq.ParquetFile(stream)
            yield file.schema_arrow.empty_table()
            yield from map(pa.table, file.iter_batches(columns=columns, use_threads=False))


def _assembled(tables: list[pa.Table], entry: FileEntry) -> Frame | np.ndarray | csr_array:
    """The table, array or sparse matrix of these rows, put in order."""
    import pyarrow as pa

    table = pa.concat_tables(tables, promote_options="permissive")
    columns = {name: table[name].to_numpy() for name in table.column_names}
    order = columns.pop(ORDER_COLUMN)
    if entry["kind"] != "sparse":
        frame = Frame(columns)[np.argsort(order, kind="stable")]
        if entry["kind"] == "table":
            return frame
        shape = len(frame), *entry["shape"][1:]
        return np.stack([frame[name] for name in frame], axis=1).reshape(shape)
    from scipy.sparse import csr_array

    # Every row has an entry in column -1, so that rows of zeros keep their places.
    (keys, rows), is_entry = np.unique(order, return_inverse=True), columns["column"] >= 0
    places = rows[is_entry], columns["column"][is_entry]
    return csr_array((columns["value"][is_entry], places), (len(keys), returned_shape(entry)[1]))
