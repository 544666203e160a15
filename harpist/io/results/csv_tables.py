"""Tables as CSV files, written a batch of rows at a time and read back with their types."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np

from harpist import tasks
from harpist.io.data.frame import Coded, Frame, held
from harpist.io.results.entries import FileEntry

if TYPE_CHECKING:
    import pyarrow as pa

    from harpist.io.parsing.cells import Cells

_BATCH_CELLS = 1 << 17
# A block must hold any one row. Parsing it takes several times its size, so most are small.
_BYTES_A_COLUMN, _LONG_BLOCK_BYTES = 1 << 17, 1 << 26
_MANY_CELLS, _MANY_ROWS = 1 << 17, 64  # Fewer would not repay the kernels.
_RISKY_STARTS = tuple("=+-@\t\r'")
_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


class Lines(NamedTuple):
    """Rows as the lines of a CSV file."""

    text: bytes
    lengths: np.ndarray  # Of each line in bytes.
    escapes: int  # How many cells were escaped.


def header(columns: list[str], escape: bool) -> Lines:
    """The line of the columns' names."""
    return _lines([np.array([name], object) for name in columns], escape)


def batches_of_lines(frame: Frame, escape: bool, threads: int = 1) -> Iterator[Lines]:
    """Format a frame's rows, some thousands at a time."""
    step = max(1, _BATCH_CELLS // len(frame.columns))
    batches = [slice(first, first + step) for first in range(0, len(frame), step)]
    if len(frame) * len(frame.columns) < _MANY_CELLS or min(step, len(frame)) < _MANY_ROWS:
        yield from (_lines([frame[name][rows] for name in frame], escape) for rows in batches)
        return
    from harpist.io.results.numerals import joined

    spellers = [_speller(held(frame, name), escape) for name in frame]

    def lines(rows: slice) -> Lines:
        columns, escapes = zip(*(spell(rows) for spell in spellers), strict=True)
        return Lines(*joined(list(columns)), sum(escapes))

    yield from tasks.streamed(lines, batches, threads)


def read_csv(stream: IO[bytes], entry: FileEntry, rows: np.ndarray | None = None) -> Frame:
    """Read the whole table or, without holding the rest, the rows at ascending positions."""
    count, filled = entry["rows"] if rows is None else len(rows), 0
    kinds = {name: object if kind == "text" else kind for name, kind in entry["columns"].items()}
    columns = {name: np.empty(count, kind) for name, kind in kinds.items()}
    for batch in read_batches(stream, entry, rows):
        for name, column in columns.items():
            column[filled : filled + len(batch)] = batch[name]
        filled += len(batch)
    return Frame._of(columns, None)  # noqa: SLF001


def read_batches(
    stream: IO[bytes], entry: FileEntry, rows: np.ndarray | None = None
) -> Iterator[Frame]:
    """Read what `read_csv` gives, some thousands of rows at a time."""
    import pyarrow as pa
    from pyarrow import csv

    types = {
        name: pa.large_string() if kind == "text" else pa.from_numpy_dtype(np.dtype(kind))
        for name, kind in entry["columns"].items()
    }
    parsing = csv.ParseOptions(newlines_in_values=True)
    converting = csv.ConvertOptions(column_types=types, null_values=[])
    seen, size = 0, min(_BYTES_A_COLUMN * len(types), _LONG_BLOCK_BYTES)
    reading = csv.ReadOptions(use_threads=False, column_names=[*types])
    while seen < entry["rows"]:
        reading.block_size, reading.skip_rows_after_names = size, seen + 1
        try:
            for batch in csv.open_csv(stream, reading, parsing, converting):
                kept = batch if rows is None else batch.take(_within(rows, seen, len(batch)))
                if (seen := seen + len(batch)) <= entry["rows"]:
                    columns = {name: _as_array(kept[name], entry["escaped"]) for name in types}
                    yield Frame._of(columns, None)  # noqa: SLF001
            break
        except pa.ArrowInvalid:
            if size == _LONG_BLOCK_BYTES:
                raise
            size = _LONG_BLOCK_BYTES
            stream.seek(0)
    if seen != entry["rows"]:
        raise ValueError(f"it has {seen:,} rows, but {entry['rows']:,} were written")
    pa.default_memory_pool().release_unused()


def _lines(columns: list[np.ndarray], escape: bool) -> Lines:
    """Format rows in Python."""
    fields = [_fields(column, escape) for column in columns]
    rows = zip(*(cells for cells, _ in fields), strict=True)
    text, lengths = _encoded([",".join(row) + "\n" for row in rows])
    return Lines(text, lengths, sum(escapes for _, escapes in fields))


def _speller(column: np.ndarray | Coded, escape: bool) -> Callable[[slice], tuple[Cells, int]]:
    """Make a function that gives some rows of a column as fields, and how many it escaped."""
    from harpist.io.parsing.cells import Cells
    from harpist.io.results.numerals import spelled

    def as_cells(texts: list[str]) -> Cells:
        text, lengths = _encoded(texts)
        return Cells.end_to_end(text, np.append(0, lengths.cumsum()))

    if column.dtype == bool:
        column = Coded(["False", "True"], np.asarray(column).view(np.uint8))
    if isinstance(column, Coded):  # Each text is formatted once, however many rows have it.
        texts, codes = _texts(column.texts, escape)[0], column.codes
        cells = as_cells(texts)
        is_escaped = np.array([escape and text.startswith(("'", "\"'")) for text in texts])
        return lambda rows: (
            Cells(cells.data, cells.bounds.take(codes[rows], axis=0)),
            int(np.count_nonzero(is_escaped.take(codes[rows]))),
        )

    def spell(rows: slice) -> tuple[Cells, int]:
        if column.dtype.kind in "iu":
            return Cells.of_numbers(column[rows]), 0
        if column.dtype in (np.float32, np.float64):
            return spelled(column[rows]), 0
        texts, escapes = _fields(column[rows], escape)
        return as_cells(texts), escapes

    return spell


def _fields(column: np.ndarray, escape: bool) -> tuple[list[str], int]:
    """Any column as fields, with numbers' shortest digits, and how many fields were escaped."""
    if column.dtype.hasobject:
        return _texts(column, escape)
    if column.dtype == np.float32:
        column = column.astype(str).astype(np.float64)
    return list(map(repr, column.tolist())), 0


def _texts(column: np.ndarray, escape: bool) -> tuple[list[str], int]:
    """A column of text as fields, and how many of them were escaped."""
    cells, escapes = _escaped(column.tolist()) if escape else (column.tolist(), 0)
    is_plain = all(cells) and not _needs_quotes("".join(cells))
    return cells if is_plain else [_quoted(cell) for cell in cells], escapes


def _escaped(cells: list[str]) -> tuple[list[str], int]:
    """Put a ' before each cell that a spreadsheet would run, and count those."""
    starts = "\n" + "\n".join(cells)  # One search of them all nearly always settles it.
    if not any(mark in starts and "\n" + mark in starts for mark in _RISKY_STARTS):
        return cells, 0
    risky = [cell.startswith(_RISKY_STARTS) and not _PLAIN_NUMBER.fullmatch(cell) for cell in cells]
    return ["'" * is_risky + cell for is_risky, cell in zip(risky, cells, strict=True)], sum(risky)


def _as_array(column: pa.Array, is_escaped: bool) -> np.ndarray:
    """Convert a column that has no nulls. Its own `to_numpy` would import pandas."""
    if column.type == "large_string":
        texts = column.to_pylist()
        return np.array([text.removeprefix("'") for text in texts] if is_escaped else texts, object)
    return np.from_dlpack(column.cast("uint8") if column.type == "bool" else column)


def _needs_quotes(text: str) -> bool:
    """Whether text holds a sign that means something in CSV."""
    return '"' in text or "," in text or "\n" in text or "\r" in text


def _quoted(cell: str) -> str:
    """A cell as CSV needs it."""
    return '"' + cell.replace('"', '""') + '"' if not cell or _needs_quotes(cell) else cell


def _encoded(texts: list[str]) -> tuple[bytes, np.ndarray]:
    """Texts as the file's bytes, and the length of each. Odd file names get backslashes."""
    if (whole := "".join(texts)).isascii():
        return whole.encode(), np.fromiter(map(len, texts), np.int64, len(texts))
    raw = [text.encode(errors="backslashreplace") for text in texts]
    return b"".join(raw), np.fromiter(map(len, raw), np.int64, len(raw))


def _within(rows: np.ndarray, first: int, count: int) -> np.ndarray:
    """Those of the ascending rows that lie in a batch, counted from its first."""
    return rows[np.searchsorted(rows, first) : np.searchsorted(rows, first + count)] - first
