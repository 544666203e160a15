"""Finds the `Format` of a file, and reads checked batches of typed columns from it."""

from __future__ import annotations

import functools
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from harpist.errors import JobError, UserError, listing, printable
from harpist.io.data.arrow import as_column
from harpist.io.data.columns import NumberedColumns, unique_names
from harpist.io.formats.columnar import Orc, Parquet
from harpist.io.formats.excel import Excel
from harpist.io.formats.interface import Batch, Derived, Format, Layout, Piece
from harpist.io.formats.json_rows import JsonRows
from harpist.io.formats.parts import Content, Part
from harpist.io.options import DialectOptions
from harpist.io.sniffing.head import HEAD_BYTES, Head
from harpist.io.storage.file import File
from harpist.registry import FORMATS, is_built_in, loaded, registered

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    import pyarrow as pa

_MOST_ROWS = 1 << 16  # In one batch.
_BUILT_IN = {"parquet": Parquet(), "orc": Orc(), "excel": Excel(), "json": JsonRows()}


def identify(file: File, options: DialectOptions, chosen: str | None) -> Source | Head:
    """Match a file to a format, or else return its head. `chosen` is the user's --format."""
    if isinstance(file, Derived):
        return Source(file, options, "result")
    points = registered(FORMATS)
    if points and (not chosen or chosen in points):
        start = _read_head(file)
        claims = (name for name, answer in _ask_formats(file, start) if answer is True)
        if (start.strip() or len(start) == HEAD_BYTES) and (name := chosen or next(claims, None)):
            return Source(file, options, name, points[name])
    head, lines = Head.of(file, encoding=options.encoding), options.skip_lines
    below = b"".join(head.data.splitlines(keepends=True)[lines:]) if lines else head.data
    claims = (
        n for n, f in _BUILT_IN.items() if f.recognises(file, below if n == "json" else head.data)
    )
    name = "json" if chosen == "jsonl" else chosen or next(claims, "")
    if head.is_blank or name not in _BUILT_IN:
        return head
    if head.compression and name != "json":  # The others must seek.
        what = _BUILT_IN[name].description
        raise UserError(f"{file.path} is {what} inside {head.compression}; decompress it first")
    return Source(file, options, name)


class Source:
    """A file in a `Format`. It holds only the format's name or entry point, so workers share it."""

    def __init__(
        self, file: File, options: DialectOptions, format: str, point: EntryPoint | None = None
    ) -> None:
        self.file, self.options, self.format, self._point = file, options, format, point

    @functools.cached_property
    def layout(self) -> Layout:
        """What the format says of the file, or else what its first rows show."""
        import pyarrow as pa

        format, description = self._format(), self._description
        with self._naming_errors():
            if layout := format.survey(self.file, self.options):
                return layout
            tables = map(_as_table, format.read(self.file, self.options, None))
            schema = next((table.schema for table in tables if 0 not in table.shape), pa.schema([]))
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

    def line(self, row: int) -> int:
        """Give the number by which the user knows a row of data, which counts from 0."""
        return row + 1 + bisect_right(self.layout.gaps, row)

    def error(self, row: int, problem: str) -> UserError:
        """Make the error for a problem in a row."""
        return UserError(f"{self.file.path}, row {self.line(row):,}: {problem}")

    @property
    def _description(self) -> str:
        """What messages call the format."""
        return self._format().description or f"the {self.format} format"

    def _format(self) -> Format:
        """Load the format, or raise an error that says why it cannot be loaded."""
        if isinstance(self.file, Derived):
            return self.file.format
        found = _load(self._point) if self._point else _BUILT_IN[self.format]
        if isinstance(found, str):
            raise UserError(f"cannot read {self.file.path}. {found}")
        return found

    def _tables(self, piece: Piece | None, wanted: Collection[str]) -> Iterator[pa.Table]:
        """Read the format's batches as tables of the wanted columns, or else of the first one."""
        names, rows = self.names, piece.first if piece else 0
        columns = [name for name in names if name in wanted] or names[:1]
        is_renamed = names != self.layout.schema.names  # The format does not know the new names.
        with self._naming_errors(lambda: rows):
            asked = None if is_renamed else columns
            for table in map(
                _as_table, self._format().read(piece or self.file, self.options, asked)
            ):
                if 0 in table.shape:
                    continue
                if (given := table.column_names) != columns:
                    given = unique_names(given)
                    if not {*columns} <= {*given} <= {*names}:
                        raise ValueError(
                            f"its columns change from {listing(names)} to {listing(given)}"
                        )
                    table = table.rename_columns(given).select(columns)
                yield table
                rows += len(table)

    @contextmanager
    def _naming_errors(self, rows: Callable[[], int] = int) -> Iterator[None]:
        """Turn a format's exception into an error that names the file, and the rows read so far."""
        try:
            yield
        except (JobError, MemoryError):
            raise
        except Exception as error:  # Each library has its own errors for a damaged file.
            if isinstance(error, UserError) and self.file.path in str(error):
                raise
            place = f", after row {rows():,}" if rows() else ""
            raise UserError(
                f"cannot read {self.file.path} as {self._description}{place}: {_reason(error)}"
            ) from error


class SourcePart(Part[Content]):
    """A piece of a source, which one worker streams."""

    unit, bulk = "row", 4  # Each column of a batch costs some calls.

    def __init__(self, source: Source, piece: Piece | None) -> None:
        self._source, self._piece = source, piece
        self.file, self.note = source.file, source.layout.note
        self.first_line = 1 + (piece.first if piece else 0)
        self.rows, self.size = (piece.rows, piece.size) if piece else (None, 3 * self.file.size)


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
    try:
        answers = _ask_formats(file, _read_head(file)) if registered(FORMATS) else ()
        return [answer for _, answer in answers if isinstance(answer, str)]
    except UserError:
        return []  # No format could have read it.


def passed_over(files: Sequence[File]) -> list[str]:
    """Warn of each format that cannot be loaded although a file's extension is its name."""
    notes = []
    for name, point in registered(FORMATS).items():
        alike = (file for file in files if name.lower() in file.name.lower().split(".")[1:])
        if (file := next(alike, None)) and isinstance(problem := _load(point), str):
            notes.append(f"{problem} So {file.path} is read without it.")
    return notes


def _read_head(file: File) -> bytes:
    """Read the bytes by which a format recognises a file."""
    with file.open() as stream:
        return stream.read(HEAD_BYTES)


def _ask_formats(file: File, head: bytes) -> Iterator[tuple[str, bool | str]]:
    """Yield each format's name, and whether it claims the file or why it could not say."""
    points = registered(FORMATS).values()
    for point in sorted(points, key=lambda point: (is_built_in(point.module), point.name)):
        answer: bool | str
        try:
            found = _load(point)
            answer = found if isinstance(found, str) else bool(found.recognises(file, head))
        except (JobError, MemoryError):
            raise
        except Exception as error:
            answer = f"The format {point.name!r} failed to look at the file: {_reason(error)}."
        yield point.name, answer


def _load(point: EntryPoint) -> Format | str:
    """Make a format, or say in a sentence why that failed."""
    try:
        return loaded(point, f"The format {point.name!r}", Format)
    except UserError as error:
        return f"{error}."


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
