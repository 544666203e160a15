"""Parquet and ORC, which both hold groups of rows that can be read a column at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

from harpist.errors import UserError
from harpist.io.sniffing.head import Head
from harpist.io.storage.file import File

if TYPE_CHECKING:
    import pyarrow as pa

_SAMPLE_ROWS = 256
_SECONDS = re.compile(r"(:\d\d:\d\d)(\.\d+)?")


def format_of(head: Head) -> str | None:
    """Return "Parquet" or "ORC" if the file starts like one, and otherwise None."""
    data = head.data
    if data.startswith(b"PAR1") and not data[4:5].isalnum() and b"\0" in data:
        return "Parquet"
    return (
        "ORC"
        if data.startswith(b"ORC") and min(data[3:64], default=99) < 9 and b"\0" in data
        else None
    )


@contextmanager
def open_columnar(file: File, format: str) -> Iterator[_Parquet | _Orc]:
    """Open a Parquet or ORC file. Errors in reading it become a `UserError` that names it."""
    import pyarrow as pa

    with file.open_raw() as stream:
        try:
            yield (_Orc if format == "ORC" else _Parquet)(stream)
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{file.path} is not a whole {format} file: {error}") from error


def as_objects(column: pa.Array) -> list[object]:
    """Convert a column to Python values. Times in nanoseconds, which Python lacks, become text."""
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if getattr(kind := column.type, "unit", None) != "ns":
        return column.to_pylist()
    if pa.types.is_timestamp(kind):
        coarser = pa.timestamp("us", kind.tz)
    else:
        coarser = pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")
    counts = column.cast(pa.int64()).to_pylist()
    times = pa.array([count and count // 1000 for count in counts], coarser).to_pylist()

    def spelled(time: object, count: int) -> str:
        return _SECONDS.sub(rf"\1.{count % 10**9:09}", str(time), count=1)

    return [spelled(t, n) if n and n % 1000 else t for t, n in zip(times, counts, strict=True)]


class _Groups:
    """What an open Parquet file and an open ORC file share."""

    def groups(self) -> list[tuple[int, int]]:
        """List the rows and the uncompressed bytes of each group."""
        raise NotImplementedError

    def batches(self, group: int, columns: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        """Read some columns of a group, so many `rows` at a time."""
        raise NotImplementedError

    def sample(self, column: str) -> pa.Array | None:
        """Read a column's first batch of rows that are not all null, or None if it has none."""
        for group in range(len(self.groups())):
            for batch in self.batches(group, [column], _SAMPLE_ROWS):
                if batch[column].null_count < len(batch):
                    return batch[column]
        return None


class _Parquet(_Groups):
    """An open Parquet file, with its `schema` and its row groups."""

    def __init__(self, stream: BinaryIO) -> None:
        import pyarrow.parquet as pq

        self._file = pq.ParquetFile(stream, buffer_size=1 << 18, pre_buffer=False)
        self.schema = self._file.schema_arrow

    def groups(self) -> list[tuple[int, int]]:
        """List the rows and the uncompressed bytes of each row group."""
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        return [(group.num_rows, group.total_byte_size) for group in groups]

    def batches(self, group: int, columns: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        """Read some columns of a row group, so many `rows` at a time."""
        return self._file.iter_batches(rows, [group], columns, use_threads=False)


class _Orc(_Groups):
    """An open ORC file, with its `schema` and its stripes as groups."""

    def __init__(self, stream: BinaryIO) -> None:
        from pyarrow import orc

        self._file = orc.ORCFile(stream)
        self.schema = self._file.schema

    def groups(self) -> list[tuple[int, int]]:
        """List the rows and the estimated uncompressed bytes of each stripe."""
        file = self._file  # It tells a stripe's rows only by reading a column.
        counts = [len(file.read_stripe(n, self.schema.names[:1])) for n in range(file.nstripes)]
        return [(rows, 1 + 3 * file.content_length * rows // max(1, file.nrows)) for rows in counts]

    def batches(self, group: int, columns: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        """Read some columns of a stripe, so many `rows` at a time."""
        stripe = self._file.read_stripe(group, columns or self.schema.names[:1])
        return (stripe.slice(first, rows) for first in range(0, len(stripe), rows))
