"""Arrow columns as numbers and texts, so that a value has one spelling from any source."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from harpist.io.data.columns import Kind

if TYPE_CHECKING:
    import pyarrow as pa

    Column: TypeAlias = pa.Array | pa.ChunkedArray

_WHOLE = 1e16  # A larger float has lost digits, which its exponent then shows.
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}  # In a second.
_TIME_SPELLINGS = [
    (r"(\.\d*[1-9])0*|\.0+", r"\1"),
    (" 00:00:00$", ""),
    ("Z$", "+0000"),
    (r"([-+]\d\d)(\d\d)$", r"\1:\2"),
]


def kind_of(kind: pa.DataType) -> Kind | None:
    """Say what a type holds. Strings and nulls give None, because only their cells can tell."""
    from pyarrow import types

    if is_string(kind) or types.is_null(kind):
        return None
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
        return "number"
    if types.is_date(kind) or types.is_timestamp(kind):
        return "date"
    return (
        "boolean" if types.is_boolean(kind) else "duration" if types.is_duration(kind) else "text"
    )


def is_string(kind: pa.DataType) -> bool:
    """Say whether a type holds plain strings."""
    from pyarrow import types

    return types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)


def is_numeric(kind: pa.DataType) -> bool:
    """Say whether `as_numbers` takes a type: numbers, booleans, durations, or only nulls."""
    from pyarrow import types

    kind = kind.value_type if types.is_dictionary(kind) else kind
    return types.is_null(kind) or kind_of(kind) in ("number", "boolean", "duration")


def as_column(cells: Iterable[Any], point: str = ".") -> pa.Array:
    """Convert Python's values. Those without a common type are spelled, with this decimal mark."""
    import pyarrow as pa

    if isinstance(cells, str | bytes):
        raise TypeError("a column is a list or an array of cells, not one text")
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells if isinstance(cells, pa.Array) else cells.combine_chunks()
    if not (isinstance(cells, np.ndarray) and cells.ndim == 1 and not cells.dtype.hasobject):
        cells = list(cells)
    kinds = {*map(type, cells)} if isinstance(cells, list) else set()
    # Arrow would make True a number among numbers, or a time a date among dates.
    is_fragile = any(issubclass(kind, bool | date | time | timedelta) for kind in kinds)
    with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
        if not is_fragile or len({type(cell) for cell in cells if not is_missing(cell)}) == 1:
            return pa.array(cells, from_pandas=True)
    return _strings([spell(c).replace(".", point) if type(c) is float else spell(c) for c in cells])


def as_numbers(column: Column) -> np.ndarray:
    """Convert what `is_numeric` to doubles, with NaN for a null. Durations become seconds."""
    import pyarrow as pa

    if isinstance(column, pa.ChunkedArray):
        return np.concatenate([np.empty(0), *map(as_numbers, column.chunks)])
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_duration(column.type):
        return as_numbers(column.cast(pa.int64())) / _TICKS[column.type.unit]
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # The direct cast is not correctly rounded.
    doubles = column.cast(pa.float64(), safe=False)
    # From the buffers, because `to_numpy` would import pandas.
    values = np.frombuffer(doubles.buffers()[1] or b"", float, len(doubles), 8 * doubles.offset)
    return np.where(are_null(doubles), np.nan, values) if doubles.null_count else values


def are_null(column: pa.Array) -> np.ndarray:
    """Mark the nulls of a column that has some."""
    is_valid = np.unpackbits(np.frombuffer(column.buffers()[0], np.uint8), bitorder="little")
    return is_valid[column.offset :][: len(column)] == 0


def as_texts(column: Column) -> list[str]:
    """Spell a column of any type as Python's strings, with a blank for a null."""
    return [text or "" for text in spelled(column).to_pylist()]


def spelled(column: Column) -> pa.Array:
    """Spell a column of any type as large strings, in the way of `spell`. A null stays one."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind, types, strings = column.type, pa.types, pa.large_string()
    if isinstance(column, pa.ChunkedArray):
        return pa.concat_arrays([pa.nulls(0, strings), *map(spelled, column.chunks)])
    if types.is_dictionary(kind):
        return spelled(column.dictionary).take(column.indices)
    if kind_of(kind) in (None, "boolean") or types.is_integer(kind):
        return column.cast(strings)
    if kind_of(kind) == "date" or types.is_time(kind):
        zone = getattr(kind, "tz", None)
        spellings = _TIME_SPELLINGS[: None if zone else 2]  # They cost more than all else.
        with suppress(pa.ArrowInvalid):
            if types.is_timestamp(kind):  # Whole seconds have no zeros to drop.
                column, spellings = column.cast(pa.timestamp("s", zone)), spellings[1:]
        texts = column.cast(strings)
        for pattern, replacement in spellings:
            texts = pc.replace_substring_regex(texts, pattern, replacement)
        return texts
    if types.is_floating(kind) or types.is_duration(kind):
        column = column.cast(pa.float32()) if types.is_float16(kind) else column
        few = column.dictionary_encode()
        numbers = as_numbers(few.dictionary)
        is_whole = (np.floor(numbers) == numbers) & (np.abs(numbers) < _WHOLE)
        if is_whole.all() and types.is_floating(kind):
            return column.cast(pa.int64()).cast(strings)
        if types.is_float32(column.type):  # By its own shortest digits, so that 0.1 stays 0.1.
            numbers = np.where(is_whole, numbers, as_numbers(few.dictionary.cast(strings)))
        return _strings([*map(spell, numbers.tolist())]).take(few.indices)
    is_of_pandas = getattr(kind, "extension_name", "").startswith("pandas.")  # Such as intervals.
    return _strings([*map(spell, column.to_pandas() if is_of_pandas else column.to_pylist())])


def spell(cell: object) -> str:
    """Write a value as text: `true`, `7` for 7.0, ISO dates, seconds, and a blank if missing."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        is_whole = cell.is_integer() and abs(cell) < _WHOLE
        return "" if cell != cell else str(int(cell) if is_whole else float(cell))
    if is_missing(cell):
        return ""
    if type(cell) is int or (type(cell) is datetime and not (cell.tzinfo or cell.microsecond)):
        return str(cell).removesuffix(" 00:00:00")  # The usual cells of a sheet, done quickly.
    if isinstance(cell, date | time | timedelta | np.generic):
        import pyarrow as pa

        return as_texts(pa.array(np.array([cell]) if isinstance(cell, np.generic) else [cell]))[0]
    if isinstance(cell, Decimal):
        digits = format(cell, "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, bool | list | tuple | dict | np.ndarray):
        plain = cell.tolist() if isinstance(cell, np.ndarray) else cell
        return json.dumps(plain, ensure_ascii=False, default=spell)
    return str(cell)


def is_missing(cell: object) -> bool:
    """Say whether a cell is None, NaN, or one of pandas' marks for a missing value."""
    is_nan = isinstance(cell, float | Decimal) and cell != cell
    return cell is None or is_nan or type(cell).__name__ in ("NAType", "NaTType")


def _strings(texts: list[str]) -> pa.Array:
    """Make large strings, with nulls for blanks. `pa.array` would import pandas."""
    import pyarrow as pa

    raw = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, raw)])
    parts = np.packbits(np.diff(offsets) > 0, bitorder="little"), offsets, b"".join(raw)
    return pa.Array.from_buffers(pa.large_string(), len(raw), [*map(pa.py_buffer, parts)])
