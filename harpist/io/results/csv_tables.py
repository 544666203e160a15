"""Writes a table as CSV, a column of a batch of rows at a time."""

from collections.abc import Iterable
from typing import IO

import numpy as np

from harpist.io.data.frame import Frame
from harpist.io.results.spreadsheet import escaped

_BATCH_CELLS = 1 << 17
_LONG_ROWS, _LONG_COLUMN = 1 << 20, 1 << 10  # Less would not repay pyarrow's time and memory.


def write_csv(stream: IO[bytes], pieces: Iterable[Frame], rows: int, escape: bool) -> int:
    """There must be a piece, if only an empty one. Returns how many cells were escaped."""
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


def plain_numerals(column: np.ndarray) -> list[str]:
    """The shortest digits that read back as the same value."""
    if column.dtype == np.float32:
        return column.astype(str).tolist()
    return list(map(repr, column.tolist()))


def quick_numerals(column: np.ndarray) -> list[str]:
    """The same texts, several times as fast."""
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
    """By buffers, because `pa.array` would import pandas."""
    import pyarrow as pa

    kind = pa.from_numpy_dtype(column.dtype)
    buffer = pa.py_buffer(np.ascontiguousarray(column))
    texts = pa.Array.from_buffers(kind, len(column), [None, buffer]).cast(pa.string())
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int32, len(column), 4)
    spaced = np.insert(np.frombuffer(data, np.uint8, ends[-1]), ends, ord(" "))
    return spaced.tobytes().decode().split()


def _needs_quotes(text: str) -> bool:
    return '"' in text or "," in text or "\n" in text or "\r" in text


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if not cell or _needs_quotes(cell) else cell


def _encoded(lines: Iterable[str]) -> bytes:
    return ("\n".join(lines) + "\n").encode(errors="backslashreplace")  # For odd file names.
