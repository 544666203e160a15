"""Tables as CSV files, written a batch of rows at a time and read back with their types."""

from collections.abc import Iterable
from typing import IO

import numpy as np

from harpist.io.data.frame import Frame
from harpist.io.results.entries import FileEntry
from harpist.io.results.spreadsheet import escaped, unescaped

_BATCH_CELLS = 1 << 17
_CSV_BLOCK_BYTES = 1 << 26  # It must hold any one row.
_LONG_ROWS, _LONG_COLUMN = 1 << 20, 1 << 10  # Less would not repay pyarrow's time and memory.


def write_csv(stream: IO[bytes], pieces: Iterable[Frame], rows: int, escape: bool) -> int:
    """Write at least one piece, of `rows` rows in all. Returns how many cells were escaped."""
    escapes, numerals = 0, quick_numerals if rows >= _LONG_ROWS else plain_numerals

    def as_text(cells: list[str]) -> list[str]:
        nonlocal escapes
        if escape:
            cells, count = escaped(cells)
            escapes += count
        is_plain = all(cells) and not _needs_quotes("".join(cells))
        return cells if is_plain else [_quoted(cell) for cell in cells]

    for index, piece in enumerate(pieces):
        if index == 0:
            stream.write(_encoded([",".join(as_text(piece.columns))]))
        step = max(1, _BATCH_CELLS // len(piece.columns))
        for first in range(0, len(piece), step):
            columns = (piece[name][first : first + step] for name in piece)
            cells = [as_text(c.tolist()) if c.dtype.hasobject else numerals(c) for c in columns]
            stream.write(_encoded(map(",".join, zip(*cells, strict=True))))
    return escapes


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


def plain_numerals(column: np.ndarray) -> list[str]:
    """The shortest digits that read back as the same value."""
    if column.dtype == np.float32:
        return column.astype(str).tolist()
    return list(map(repr, column.tolist()))


def quick_numerals(column: np.ndarray) -> list[str]:
    """What `plain_numerals` gives, several times as fast."""
    if column.dtype == bool:
        return np.array(["False", "True"], object)[column.astype(np.intp)].tolist()
    if column.dtype not in (np.float32, np.float64) or len(column) < _LONG_COLUMN:
        return plain_numerals(column)
    texts, sizes = _by_arrow(column), np.abs(column)
    # Arrow spells whole numbers and exponents in its own way.
    with np.errstate(invalid="ignore"):
        others = np.flatnonzero(~((sizes > 1e-3) & (sizes < 1e6) & (sizes != np.floor(sizes))))
    for row, text in zip(others.tolist(), plain_numerals(column[others]), strict=True):
        texts[row] = text
    return texts


def _by_arrow(column: np.ndarray) -> list[str]:
    """Floats as Arrow spells them. It goes by buffers, as `pa.array` would import pandas."""
    import pyarrow as pa

    kind = pa.from_numpy_dtype(column.dtype)
    buffer = pa.py_buffer(np.ascontiguousarray(column))
    texts = pa.Array.from_buffers(kind, len(column), [None, buffer]).cast(pa.string())
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int32, len(column), 4)
    spaced = np.insert(np.frombuffer(data, np.uint8, ends[-1]), ends, ord(" "))
    return spaced.tobytes().decode().split()


def _needs_quotes(text: str) -> bool:
    """Whether text holds a sign that means something in CSV."""
    return '"' in text or "," in text or "\n" in text or "\r" in text


def _quoted(cell: str) -> str:
    """A cell as CSV needs it."""
    return '"' + cell.replace('"', '""') + '"' if not cell or _needs_quotes(cell) else cell


def _encoded(lines: Iterable[str]) -> bytes:
    """Lines as the file's bytes."""
    return ("\n".join(lines) + "\n").encode(errors="backslashreplace")  # For odd file names.


def _within(rows: np.ndarray, first: int, count: int) -> np.ndarray:
    """Those of the ascending rows that lie in a batch, counted from its first."""
    return rows[np.searchsorted(rows, first) : np.searchsorted(rows, first + count)] - first
