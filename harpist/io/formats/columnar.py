"""Parquet and ORC, which both hold groups of rows that can be read a column at a time."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from harpist.io.data.arrow import is_string
from harpist.io.formats.interface import Format, Layout, Piece
from harpist.io.options import DialectOptions
from harpist.io.storage.file import File

if TYPE_CHECKING:
    import pyarrow.parquet as pq

_BATCH_BYTES, _MOST_ROWS = 15_000_000, 1 << 18  # A little less than a part's blocks may have.


class Parquet(Format):
    """Parquet, in a piece for each row group. An index that pandas kept as a range is a column."""

    description = "Parquet"

    def recognises(self, file: File, head: bytes) -> bool:
        """Go by the first bytes, unless they start a text."""
        return head.startswith(b"PAR1") and not head[4:5].isalnum() and b"\0" in head

    def survey(self, file: File, options: DialectOptions) -> Layout:
        """Read the footer."""

        footer, schema = _footer(file, file.revision)
        groups = map(footer.row_group, range(footer.num_row_groups))
        sizes = [(group.num_rows, group.total_byte_size) for group in groups]
        labels, ranges, categories = _of_pandas(schema, footer.num_rows)
        fields = [
            field.with_type(pa.dictionary(pa.int32(), field.type))
            if field.name in categories
            else field
            for field in schema
        ]
        schema = pa.schema([*fields, *((name, pa.int64()) for name in ranges)])
        return Layout(self.description, schema, Piece.cut(file, sizes), row_labels=labels)

    def read(
        self, file: File, options: DialectOptions, columns: Sequence[str] | None
    ) -> Iterator[pa.RecordBatch]:
        """Read some columns of a row group. Strings that it stores as codes stay codes."""
        import pyarrow.parquet as pq

        assert isinstance(file, Piece)
        (footer, schema), first = _footer(file.whole, file.whole.revision), file.first
        ranges = _of_pandas(schema, footer.num_rows)[1]
        ranges = {name: ranges[name] for name in ranges if not columns or name in columns}
        names = columns and [name for name in columns if name not in ranges]
        share = len(names or schema) / len(schema)
        row_bytes = max(8 * len(names or schema), share * file.size / file.rows)
        rows = int(np.clip(_BATCH_BYTES / row_bytes, 1, _MOST_ROWS))
        with file.whole.open_raw() as stream:
            stored = pq.ParquetFile(
                stream,
                metadata=footer,
                read_dictionary=_coded_strings(footer.row_group(file.number), schema),
                buffer_size=1 << 18,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            for batch in stored.iter_batches(rows, [file.number], names, use_threads=False):
                for name, index in ranges.items():
                    batch = batch.append_column(name, pa.array(index[first : first + len(batch)]))
                first += len(batch)
                yield batch


class Orc(Format):
    """ORC, in a piece for each stripe."""

    description = "ORC"

    def recognises(self, file: File, head: bytes) -> bool:
        """Go by the first bytes, unless they start a text."""
        return head.startswith(b"ORC") and min(head[3:64], default=99) < 9 and b"\0" in head

    def survey(self, file: File, options: DialectOptions) -> Layout:
        """Read the footer, and one column, without which the library does not count a stripe."""
        from pyarrow import orc

        with file.open_raw() as stream:
            stored = orc.ORCFile(stream)
            counts = [len(stored.read_stripe(n, [0])) for n in range(stored.nstripes)]
            sizes = [(rows, 3 * file.size * rows // max(1, stored.nrows)) for rows in counts]
            return Layout(self.description, stored.schema, Piece.cut(file, sizes))

    def read(
        self, file: File, options: DialectOptions, columns: Sequence[str] | None
    ) -> Iterator[pa.RecordBatch]:
        """Read some columns of a stripe."""
        from pyarrow import orc

        assert isinstance(file, Piece)
        with file.whole.open_raw() as stream:
            yield orc.ORCFile(stream).read_stripe(file.number, columns)


@functools.lru_cache(1)
def _footer(file: File, revision: str) -> tuple[pq.FileMetaData, pa.Schema]:
    """Read a Parquet file's footer, once for all its row groups. The revision is only a key."""
    import pyarrow.parquet as pq

    with file.open_raw() as stream:
        stored = pq.ParquetFile(stream)
        return stored.metadata, stored.schema_arrow


def _coded_strings(group: pq.RowGroupMetaData, schema: pa.Schema) -> list[int]:
    """Find the columns of strings that are smaller than plain strings' lengths alone would be.

    Having a dictionary is not enough: a writer gives up on one that grows large.
    """
    strings, found = {field.name for field in schema if is_string(field.type)}, []
    for number in range(group.num_columns if strings else 0):
        if (column := group.column(number)).path_in_schema in strings:
            given = column.statistics.num_values if column.is_stats_set else column.num_values
            found += [number] * (column.total_uncompressed_size < 4 * given)
    return found


def _of_pandas(schema: pa.Schema, rows: int) -> tuple[list[str], dict[str, range], set[str]]:
    """List the columns of pandas' index, those of them that are only ranges, and the categories."""
    stored, ranges, categories = schema.names, dict[str, range](), set()
    labels = [name for name in stored if name.startswith("__index_level_")]
    with suppress(KeyError, TypeError, ValueError):  # Another program wrote the file.
        facts = json.loads(schema.metadata[b"pandas"])
        for level in facts["index_columns"]:
            if isinstance(level, str):
                labels += [level] if level in stored else []
            elif level["name"] is not None and str(level["name"]) not in stored:
                index = range(level["start"], level["stop"], level["step"])
                ranges |= {str(level["name"]): index} if len(index) == rows else {}
        categories = {
            c["field_name"] for c in facts["columns"] if c["pandas_type"] == "categorical"
        }
    return [*dict.fromkeys(labels), *ranges], ranges, categories
