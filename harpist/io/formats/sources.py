"""Finds the `Format` of a file, and reads checked batches of typed columns from it."""

from __future__ import annotations

import functools
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import EntryPoint
from itertools import islice
from typing import TYPE_CHECKING

from harpist.errors import JobError, UserError, listing, printable
from harpist.io.data.arrow import as_column
from harpist.io.data.columns import NumberedColumns, unique_names
from harpist.io.formats.interface import Batch, Derived, Format, Layout, Piece
from harpist.io.formats.parts import Content, Part
from harpist.io.options import DialectOptions
from harpist.io.parsing.records import BadData
from harpist.io.sniffing.head import HEAD_BYTES, Head
from harpist.io.storage.file import File
from harpist.registry import FORMATS, loaded, registered

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_ROWS = 1 << 18  # In one batch.
_DAMAGED = ". The file is damaged, or is not whole."  # Arrow's errors seldom say so.
_BUILT_IN = {  # Each is imported, and asked, only for a file that starts like this.
    "parquet": ("columnar:Parquet", rb"PAR1"),
    "orc": ("columnar:Orc", rb"ORC"),
    "excel": ("excel:Excel", rb"\xd0\xcf|PK\x03\x04(?!.{,60}\.npy)"),
    "json": ("json_rows:JsonRows", rb"\s*+.{,1024}?[\[{]"),
}


def identify(file: File, options: DialectOptions, chosen: str | None) -> Source | Head:
    """Match a file to a format, or else return its head. `chosen` is the user's --format."""
    if isinstance(file, Derived):
        return Source(file, options, "result", file.format)
    points = registered(FORMATS)
    if points and (not chosen or chosen in points) and (name := _claim(file, chosen, [])):
        return Source(file, options, name, points[name])
    head, lines = Head.of(file, encoding=options.encoding), options.skip_lines
    wanted = "json" if chosen == "jsonl" else chosen
    for name, (target, sign) in _BUILT_IN.items() if not head.is_blank else ():
        point, start = EntryPoint(name, f"{__package__}.{target}", FORMATS), head.data
        if name == "json" and lines:
            start = b"".join(start.splitlines(keepends=True)[lines:])
        is_likely = not chosen and re.match(sign, start, re.DOTALL)
        if name == wanted or (is_likely and _load(point).recognises(file, start)):
            if name != "json":
                head.require_uncompressed(_load(point).description)
            return Source(file, options, name, point)
    return head


class Source:
    """A file in a `Format`. Workers share it, so a package's format is held as its entry point."""

    def __init__(
        self, file: File, options: DialectOptions, format: str, reader: EntryPoint | Format
    ) -> None:
        self.file, self.options, self.format, self._reader = file, options, format, reader

    @functools.cached_property
    def layout(self) -> Layout:
        """What the format says of the file, or else what its first rows show."""
        import pyarrow as pa

        with self._reading() as format:
            if layout := format.survey(self.file, self.options):
                return layout
            tables = map(_as_table, format.read(self.file, self.options, None))
            schema = next((table.schema for table in tables if 0 not in table.shape), pa.schema([]))
        description = format.description or f"the {self.format} format"
        return Layout(description, schema, has_names=NumberedColumns(len(schema)) != schema.names)

    @functools.cached_property
    def names(self) -> list[str]:
        """The columns' names, made distinct. A file without rows has none."""
        return [] if self.layout.pieces == [] else unique_names(self.layout.schema.names)

    @property
    def pieces(self) -> Sequence[Piece | None]:
        """What one worker reads at a time. None is the whole file."""
        return self.layout.pieces or [None]

    def batches(
        self, piece: Piece | None, wanted: Collection[str], size: int, rows: int = _MOST_ROWS
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Read some columns, in batches of about `size` bytes and at most so many `rows`.

        Each comes with the number of its first row in the file.
        """
        import pyarrow as pa

        first, rows = piece.first if piece else 0, min(rows, _MOST_ROWS)
        for tables in _runs(self._tables(piece, wanted), size, rows):
            table = pa.concat_tables(tables).combine_chunks()
            count = max(-(-len(table) // rows), round(table.get_total_buffer_size() / size))
            for batch in table.to_batches(-(-len(table) // count)):
                yield first, batch
                first += len(batch)

    def _tables(self, piece: Piece | None, wanted: Collection[str]) -> Iterator[pa.Table]:
        """Read the format's batches as tables of the wanted columns, or else of the first one."""
        names, rows = self.names, piece.first if piece else 0
        columns = [name for name in names if name in wanted] or names[:1]
        asked = columns if names == self.layout.schema.names else None  # Else they were renamed.
        with self._reading(lambda: rows) as format:
            for table in map(_as_table, format.read(piece or self.file, self.options, asked)):
                if 0 in table.shape:
                    continue
                if table.column_names != columns:
                    if not {*columns} <= {*(given := unique_names(table.column_names))} <= {*names}:
                        change = f"from {listing(names)} to {listing(given)}"
                        raise ValueError(f"its columns change {change}")
                    table = table.rename_columns(given).select(columns)
                yield table
                rows += len(table)

    @contextmanager
    def _reading(self, rows: Callable[[], int] = int) -> Iterator[Format]:
        """Load the format. Its exceptions become errors that name the file and the rows so far."""
        try:
            format = self._reader if isinstance(self._reader, Format) else _load(self._reader)
        except UserError as error:
            raise UserError(f"cannot read {self.file.path}. {error}.") from error
        try:
            yield format
        except (JobError, MemoryError):
            raise
        except Exception as error:  # Each library has its own errors for a damaged file.
            if isinstance(error, UserError) and self.file.path in str(error):
                raise
            what = format.description or f"the {self.format} format"
            what += f", after row {rows():,}" if rows() else ""
            problem = f"cannot read {self.file.path} as {what}: {_reason(error)}"
            raise UserError(problem + _DAMAGED * (self.format in ("parquet", "orc"))) from error


class SourcePart(Part[Content]):
    """A piece of a source, which one worker streams."""

    unit, bulk = "row", 4  # Each column of a batch costs some calls.

    def __init__(self, source: Source, piece: Piece | None) -> None:
        self._source, self._piece = source, piece
        self.file, self.note = source.file, source.layout.note
        self.first_line = 1 + (piece.first if piece else 0)
        self.rows, self.size = (piece.rows, piece.size) if piece else (None, 3 * self.file.size)

    def located(self, fault: BadData, line: int) -> str:
        """Describe a fault by the number that the user knows its row by, skipped ones counted."""
        skipped = bisect_right(self._source.layout.gaps, line - 1 + fault.line)
        return super().located(fault, line + skipped)


def _runs(tables: Iterator[pa.Table], size: int, rows: int) -> Iterator[list[pa.Table]]:
    """Gather consecutive tables of one schema, until they have half of `size` bytes or `rows`."""
    held: list[pa.Table] = []
    share = 0.0
    for table in tables:
        if held and not table.schema.equals(held[0].schema):
            yield held
            held, share = [], 0
        held.append(table)
        if (share := share + max(table.get_total_buffer_size() / size, len(table) / rows)) >= 0.5:
            yield held
            held, share = [], 0
    if held:
        yield held


def broken_formats(file: File) -> list[str]:
    """Say which registered formats might have claimed a file, had they not failed."""
    problems: list[str] = []
    with suppress(UserError):  # No format could have read it.
        if registered(FORMATS):
            _claim(file, None, problems)
    return problems


def passed_over(files: Sequence[File]) -> Iterator[str]:
    """Warn of each format that cannot be loaded although a file's extension is its name."""
    for name, point in registered(FORMATS).items():
        alike = (file for file in files if name.lower() in file.name.lower().split(".")[1:])
        for file in islice(alike, 1):
            try:
                _load(point)
            except UserError as error:
                yield f"{error}. So {file.path} is read without it."


def _claim(file: File, chosen: str | None, problems: list[str]) -> str | None:
    """Name the registered format of a file that is not blank. Those that fail add `problems`."""
    with file.open() as stream:
        if not (head := stream.read(HEAD_BYTES)).strip() and len(head) < HEAD_BYTES:
            return None
    for name, point in sorted(registered(FORMATS).items()) if not chosen else ():
        try:
            if _load(point).recognises(file, head):
                return name
        except (JobError, MemoryError):
            raise
        except UserError as error:
            problems.append(f"{error}.")
        except Exception as error:
            problems.append(f"The format {name!r} failed to look at the file: {_reason(error)}.")
    return chosen


def _load(point: EntryPoint) -> Format:
    """Make a format, once, or raise a `UserError` that says why that failed."""
    return loaded(point, f"The format {point.name!r}", Format)


def _reason(error: Exception) -> str:
    """Give an exception's message, with its type unless the message is meant to stand alone."""
    text = printable(str(error).rstrip("."), 500)
    return text if text and isinstance(error, ValueError) else f"{type(error).__name__}: {text}"


def _as_table(batch: Batch) -> pa.Table:
    """Convert a format's batch to an Arrow table."""
    import pyarrow as pa

    if isinstance(batch, Mapping):
        return pa.table([*map(as_column, batch.values())], names=[*map(str, batch)])
    if isinstance(batch, pa.RecordBatch | pa.Table):
        return batch if isinstance(batch, pa.Table) else pa.Table.from_batches([batch])
    raise TypeError(f"a batch is a dict of columns or from Arrow, not a {type(batch).__name__}")
