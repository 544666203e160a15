"""Finds the format that a package registered for a file, and reads checked batches from it."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harpist.errors import JobError, UserError, listing, printable
from harpist.io.data.columns import unique_names
from harpist.io.formats.interface import Batch, Format
from harpist.io.formats.json_rows import JsonRows
from harpist.io.options import DialectOptions
from harpist.io.sniffing.head import HEAD_BYTES, Head
from harpist.io.storage.file import File
from harpist.registry import FORMATS, is_built_in, registered

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    import pyarrow as pa

_MOST_ROWS = 1 << 16  # In one batch.
_JSON = JsonRows()  # Harpist's own format with this interface. It is asked after the others.


@dataclass(frozen=True)
class RegisteredFile:
    """A file in a registered format. It holds only the format's name, so workers can share it."""

    file: File
    format: str
    options: DialectOptions
    is_json: bool = False  # Whether the format is the built-in one, whatever is registered.

    @staticmethod
    def find(file: File, options: DialectOptions, chosen: str | None) -> RegisteredFile | None:
        """Match a file to a registered format, or return None if it is blank or none claims it.

        `chosen` is the user's --format, which may be a built-in one.
        """
        points = registered(FORMATS)
        if not points or (chosen and chosen not in points):
            return None
        head = _read_head(file)
        if len(head) < HEAD_BYTES and not head.strip():
            return None
        claims = (name for name, answer in _ask_formats(file, head) if answer is True)
        name = chosen or next(claims, None)
        return RegisteredFile(file, name, options) if name else None

    @staticmethod
    def as_json(head: Head, options: DialectOptions, chosen: str | None) -> RegisteredFile | None:
        """Match a file to the built-in JSON format, or return None if it is something else."""
        lines = options.skip_lines
        start = b"".join(head.data.splitlines(keepends=True)[lines:]) if lines else head.data
        is_json = chosen in ("json", "jsonl") if chosen else _JSON.recognises(head.file, start)
        return RegisteredFile(head.file, "json", options, is_json=True) if is_json else None

    @property
    def layout(self) -> str:
        """How this file is written. Ask only after `sample`, which reports any damage."""
        return _JSON.describe(self.file, self.options) if self.is_json else self.description

    @property
    def description(self) -> str:
        """What messages call the format."""
        return self._format().description or f"the {self.format} format"

    def sample(self) -> pa.RecordBatch | None:
        """Read the first rows with all their columns, or return None if there are none."""
        return next(self.batches(HEAD_BYTES), None)

    def batches(
        self, size: int, names: Sequence[str] = (), wanted: Collection[str] = ()
    ) -> Iterator[pa.RecordBatch]:
        """Read the rows in batches of about `size` bytes, joining and cutting the format's own.

        `names` are the sample's columns. The batches have those that are `wanted`, or else all.
        """
        held: list[pa.Table] = []
        held_bytes = 0
        for table in self._tables(names, wanted):
            if held and not table.schema.equals(held[0].schema):
                yield from _even_batches(held, size)
                held, held_bytes = [], 0
            held.append(table)
            held_bytes += max(table.nbytes, table.num_rows)
            if held_bytes >= size:
                yield from _even_batches(held, size)
                held, held_bytes = [], 0
        if held:
            yield from _even_batches(held, size)

    def error(self, row: int, problem: str) -> UserError:
        """Make the error for a problem in a row, which counts from 0."""
        return UserError(f"{self.file.path}, row {row + 1:,}: {problem}")

    def _format(self) -> Format:
        """Load the format, or raise an error that says why it cannot be loaded."""
        if self.is_json:
            return _JSON
        if isinstance(loaded := _load(registered(FORMATS)[self.format]), str):
            raise UserError(f"cannot read {self.file.path}. {loaded}")
        return loaded

    def _tables(self, names: Sequence[str], wanted: Collection[str]) -> Iterator[pa.Table]:
        """Read the format's batches as Arrow tables that have the same columns."""
        rows, columns = 0, [name for name in names if name in wanted]
        # The format does not know the names that `unique_names` makes up.
        is_made_up = any(name.endswith(f"_{n}") for n, name in enumerate(names, 1))
        format = self._format()
        try:
            for batch in format.read(
                self.file, self.options, None if is_made_up else columns or None
            ):
                if 0 in (table := _as_table(batch)).shape:
                    continue
                names = names or table.column_names
                if not {*(columns or names)} <= {*table.column_names} <= {*names}:
                    raise ValueError(
                        f"its columns change from {listing(names)} to {listing(table.column_names)}"
                    )
                yield table.select(columns or names)
                rows += table.num_rows
        except (JobError, MemoryError):
            raise
        except Exception as error:  # Each library has its own errors for a damaged file.
            place = f", after row {rows:,}" if rows else ""
            raise UserError(
                f"cannot read {self.file.path} as {self.description}{place}: {_reason(error)}"
            ) from error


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
            loaded = _load(point)
            answer = loaded if isinstance(loaded, str) else bool(loaded.recognises(file, head))
        except (JobError, MemoryError):
            raise
        except Exception as error:
            answer = f"The format {point.name!r} failed to look at the file: {_reason(error)}."
        yield point.name, answer


@functools.cache
def _load(point: EntryPoint) -> Format | str:
    """Import and make a format, or say in a sentence why that failed."""
    try:
        kind = point.load()
        if not (isinstance(kind, type) and issubclass(kind, Format)):
            raise TypeError("it is not a subclass of harpist.io.formats.Format")
        return kind()
    except Exception as error:
        return f"The format {point.name!r} ({point.value}) cannot be loaded: {_reason(error)}."


def _reason(error: Exception) -> str:
    """Give an exception's message, with its type unless the message is meant to stand alone."""
    text = printable(str(error).rstrip("."), 500)
    return text if text and isinstance(error, ValueError) else f"{type(error).__name__}: {text}"


def _as_table(batch: Batch) -> pa.Table:
    """Convert a format's batch to an Arrow table whose columns have distinct names."""
    import pyarrow as pa

    if isinstance(batch, Mapping):
        table = pa.table([*map(_as_array, batch.values())], names=[*map(str, batch)])
    elif isinstance(batch, pa.RecordBatch | pa.Table):
        table = pa.table(batch)
    else:
        raise TypeError(f"a batch is a dict of columns or from Arrow, not a {type(batch).__name__}")
    return table.rename_columns(unique_names(table.column_names))


def _as_array(cells: Iterable[object]) -> pa.Array:
    """Convert a column to Arrow. One whose cells have no common type becomes strings."""
    import pyarrow as pa

    if isinstance(cells, str | bytes):
        raise TypeError("a column is a list or an array of cells, not one text")
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def _even_batches(tables: list[pa.Table], size: int) -> list[pa.RecordBatch]:
    """Join tables of one schema, and cut them into batches of about `size` bytes."""
    import pyarrow as pa

    table = pa.concat_tables(tables).combine_chunks()
    return table.to_batches(min(_MOST_ROWS, 1 + size * table.num_rows // max(1, table.nbytes)))
