"""Parquet and ORC, which both hold groups of rows that can be read a column at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

from harpist.errors import UserError
from harpist.io.sniffing.head import Head
from harpist.io.storage.file import File

if TYPE_CHECKING:
    import pyarrow as pa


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


class _Parquet:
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


class _Orc:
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
