"""Reads back what `writers` wrote, whole or some rows of it. An `entry` is from result.json."""

from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from harpist.io.data.frame import Frame
from harpist.io.results.spreadsheet import unescaped
from harpist.io.results.writers import ORDER_COLUMN

Opener = Callable[[], IO[bytes]]

_PIECE_ENTRIES = 1 << 18
_CSV_BLOCK_BYTES = 1 << 26  # It must hold any one row.


def take_from_csv(stream: IO[bytes], entry: dict[str, Any], rows: np.ndarray | None) -> Frame:
    import pyarrow as pa
    from pyarrow import csv

    types = {
        name: pa.large_string() if kind == "text" else pa.from_numpy_dtype(np.dtype(kind))
        for name, kind in entry["columns"].items()
    }
    options = (
        csv.ReadOptions(
            use_threads=False,
            column_names=list(types),
            skip_rows_after_names=1,
            block_size=_CSV_BLOCK_BYTES,
        ),
        csv.ParseOptions(newlines_in_values=True),
        csv.ConvertOptions(column_types=types, null_values=[]),
    )
    kept, seen = [], 0
    for batch in csv.open_csv(stream, *options) if entry["rows"] else ():
        kept.append(batch if rows is None else batch.take(_within(rows, seen, len(batch))))
        seen += len(batch)
    if seen != entry["rows"]:
        raise ValueError(f"it has {seen:,} rows, but {entry['rows']:,} were written")
    table = pa.Table.from_batches(kept, pa.schema(types))
    columns = {name: table[name].to_numpy().copy() for name in types}
    for name, kind in entry["columns"].items():
        if kind == "text" and entry["escaped"]:
            columns[name] = unescaped(columns[name].tolist())
    return Frame(columns)


def take_from_npz(stream: IO[bytes], entry: dict[str, Any], rows: np.ndarray) -> Any:
    from zipfile import ZipFile

    from scipy.sparse import csr_array

    def pieces(name: str) -> Iterator[np.ndarray]:
        with archive.open(f"{name}.npy") as member:
            np.lib.format.read_magic(member)
            dtype = np.lib.format.read_array_header_1_0(member)[2]
            yield np.empty(0, dtype)
            while piece := member.read(_PIECE_ENTRIES * dtype.itemsize):
                yield np.frombuffer(piece, dtype)

    def wanted(name: str) -> np.ndarray:
        kept, seen = [], 0
        for piece in pieces(name):
            owners = np.searchsorted(offsets, np.arange(seen, seen + len(piece)), side="right") - 1
            kept.append(piece[is_wanted[owners]])
            seen += len(piece)
        return np.concatenate(kept)

    with ZipFile(stream) as archive:
        offsets = np.concatenate(list(pieces("indptr")))
        is_wanted = np.zeros(len(offsets), bool)
        is_wanted[rows] = True
        starts = np.concatenate([[0], np.diff(offsets)[rows].cumsum()])
        return csr_array((wanted("data"), wanted("indices"), starts), (len(rows), _width(entry)))


def read_parts(parts: Sequence[Opener], entry: dict[str, Any]) -> Any:
    value = _assembled(list(_batches(parts)), entry)
    if entry["kind"] == "array":
        return np.stack([value[name] for name in value], axis=1).reshape(entry["shape"])
    return value.T.tocsr() if entry.get("transposed") else value


def take_from_parts(parts: Sequence[Opener], entry: dict[str, Any], rows: np.ndarray) -> Any:
    keys = [np.unique(batch[ORDER_COLUMN]) for batch in _batches(parts, [ORDER_COLUMN])]
    wanted = np.unique(np.concatenate(keys))[rows]
    return _assembled([b.filter(np.isin(b[ORDER_COLUMN], wanted)) for b in _batches(parts)], entry)


def _batches(parts: Sequence[Opener], columns: list[str] | None = None) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    for part in parts:
        with part() as stream:
            file = pq.ParquetFile(stream)
            yield file.schema_arrow.empty_table()
            for batch in file.iter_batches(columns=columns, use_threads=False):
                yield pa.Table.from_batches([batch])


def _assembled(tables: list[Any], entry: dict[str, Any]) -> Any:
    import pyarrow as pa

    table = pa.concat_tables(tables, promote_options="permissive")
    columns = {name: table[name].to_numpy() for name in table.column_names}
    order = columns.pop(ORDER_COLUMN)
    if entry["kind"] != "sparse":
        return Frame(columns)[np.argsort(order, kind="stable")]
    from scipy.sparse import csr_array

    # Every row has an entry in column -1, so that rows of zeros keep their places.
    (keys, rows), is_entry = np.unique(order, return_inverse=True), columns["column"] >= 0
    places = rows[is_entry], columns["column"][is_entry]
    return csr_array((columns["value"][is_entry], places), shape=(len(keys), _width(entry)))


def _width(entry: dict[str, Any]) -> int:
    return entry["shape"][0 if entry.get("transposed") else 1]


def _within(rows: np.ndarray, first: int, count: int) -> np.ndarray:
    return rows[np.searchsorted(rows, first) : np.searchsorted(rows, first + count)] - first
