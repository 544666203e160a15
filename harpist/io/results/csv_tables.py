"""Tables as CSV files, written a batch of rows at a time and read back with their types."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np

from harpist.io.data.frame import Frame
from harpist.io.results.entries import FileEntry
from harpist.io.results.spreadsheet import escaped, unescaped

if TYPE_CHECKING:
    import pyarrow as pa

_BATCH_CELLS = 1 << 17
_CSV_BLOCK_BYTES = 1 << 26  # It must hold any one row.
_MANY_CELLS, _LONG_COLUMN = 1 << 20, 1 << 10  # Less would not repay pyarrow's time and memory.


class Lines(NamedTuple):
    """Rows as the lines of a CSV file."""

    text: bytes
    lengths: np.ndarray  # Of each line in bytes.
    escapes: int  # How many cells were escaped.


def header(columns: list[str], escape: bool) -> Lines:
    """The line of the columns' names."""
    return _lines([np.array([name], object) for name in columns], escape)


def batches_of_lines(frame: Frame, escape: bool) -> Iterator[Lines]:
    """Format a frame's rows, some thousands at a time."""
    step = max(1, _BATCH_CELLS // len(frame.columns))
    format = _lines_by_arrow if len(frame) * len(frame.columns) >= _MANY_CELLS else _lines
    for first in range(0, len(frame), step):
        yield format([frame[name][first : first + step] for name in frame], escape)


def read_csv(stream: IO[bytes], entry: FileEntry, rows: np.ndarray | None = None) -> Frame:
    """Read the whole table or, without holding the rest, the rows at ascending positions."""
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


def _lines(columns: list[np.ndarray], escape: bool) -> Lines:
    """Format rows in Python."""
    fields = [_texts(c, escape) if c.dtype.hasobject else (_numerals(c), 0) for c in columns]
    rows = zip(*(cells for cells, _ in fields), strict=True)
    text, lengths = _encoded([",".join(row) + "\n" for row in rows])
    return Lines(text, lengths, sum(escapes for _, escapes in fields))


def _lines_by_arrow(columns: list[np.ndarray], escape: bool) -> Lines:
    """What `_lines` gives, several times as fast."""
    if len(columns[0]) < _LONG_COLUMN:
        return _lines(columns, escape)
    import pyarrow.compute as pc

    fields, escapes = [], 0
    for column in columns:
        if column.dtype.hasobject:
            cells, count = _texts(column, escape)
            fields.append(_arrow_texts(cells))
            escapes += count
        else:
            fields.append(_arrow_numerals(column))
    comma, line_end, nothing = _arrow_texts([",", "\n", ""])
    fields[-1] = pc.binary_join_element_wise(fields[-1], nothing, line_end)
    _, offsets, text = pc.binary_join_element_wise(*fields, comma).buffers()
    ends = np.frombuffer(offsets, np.int64, len(columns[0]) + 1)
    return Lines(text[: ends[-1]].to_pybytes(), np.diff(ends), escapes)


def _texts(column: np.ndarray, escape: bool) -> tuple[list[str], int]:
    """A column of text as fields, and how many of them were escaped."""
    cells, escapes = escaped(column.tolist()) if escape else (column.tolist(), 0)
    is_plain = all(cells) and not _needs_quotes("".join(cells))
    return cells if is_plain else [_quoted(cell) for cell in cells], escapes


def _numerals(column: np.ndarray) -> list[str]:
    """The shortest digits that read back as the same value."""
    if column.dtype == np.float32:
        return column.astype(str).tolist()
    return list(map(repr, column.tolist()))


def _arrow_numerals(column: np.ndarray) -> pa.Array:
    """What `_numerals` gives, as an Arrow array."""
    import pyarrow as pa

    if column.dtype == bool:
        return _arrow_texts(["False", "True"]).take(_arrow_numbers(column.astype(np.int8)))
    if column.dtype.kind == "f" and column.dtype not in (np.float32, np.float64):
        return _arrow_texts(_numerals(column))
    texts = _arrow_numbers(column).cast(pa.large_string())
    if column.dtype.kind != "f":
        return texts
    # Arrow spells whole numbers and exponents in its own way.
    with np.errstate(invalid="ignore"):
        sizes = np.abs(column)
        others = np.flatnonzero(~((sizes > 1e-3) & (sizes < 1e6) & (sizes != np.floor(sizes))))
    if not len(others):
        return texts
    distinct, places = np.unique(column[others].view(f"u{column.itemsize}"), return_inverse=True)
    choices = np.arange(len(column))
    choices[others] = len(column) + places
    both = pa.concat_arrays([texts, _arrow_texts(_numerals(distinct.view(column.dtype)))])
    return both.take(_arrow_numbers(choices))


def _arrow_numbers(column: np.ndarray) -> pa.Array:
    """Numbers as an Arrow array. This goes by buffers, as `pa.array` would import pandas."""
    import pyarrow as pa

    buffer = pa.py_buffer(np.ascontiguousarray(column, column.dtype.newbyteorder("=")))
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(column.dtype.type), len(column), [None, buffer]
    )


def _arrow_texts(cells: list[str]) -> pa.Array:
    """Likewise for texts."""
    import pyarrow as pa

    text, lengths = _encoded(cells)
    buffers = [None, pa.py_buffer(np.concatenate([[0], lengths.cumsum()])), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_string(), len(cells), buffers)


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
