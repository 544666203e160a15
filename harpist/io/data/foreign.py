"""Other libraries' data frames and series, as Arrow tables."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from harpist.errors import UserError
from harpist.io.data.arrow import as_column, spelled

if TYPE_CHECKING:
    import pyarrow as pa


def is_frame(value: object) -> bool:
    """Whether this is any library's data frame or series, lazy or not, or a dict of columns."""
    marks = "__arrow_c_stream__", "__arrow_c_array__", "collect_schema", "schema", "iloc"
    return isinstance(value, Mapping) or any(hasattr(type(value), mark) for mark in marks)


def as_arrow(frame: Any) -> pa.Table:
    """Convert what `is_frame`. The index of pandas becomes columns only if it has a name."""
    import pyarrow as pa

    try:
        if hasattr(frame, "iloc"):
            return _of_pandas(frame.to_frame() if frame.ndim == 1 else frame)
        if isinstance(frame, Mapping):
            return pa.table([*map(_column_of, frame.values())], names=[*map(str, frame)])
        return pa.table(_eager(pa.chunked_array([frame]) if isinstance(frame, pa.Array) else frame))
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise UserError(f"cannot use the data frame as an input: {error}") from error


def _of_pandas(frame: Any) -> pa.Table:
    """Convert pandas' frame, whose columns of objects may hold values of several types."""
    import pandas as pd
    import pyarrow as pa

    frame = frame.rename(columns=str)
    for position, kind in enumerate(frame.dtypes):
        if _is_spelled_here(kind):
            column = _of_series(frame.iloc[:, position])
            frame.isetitem(position, pd.arrays.ArrowExtensionArray(column))
    return pa.Table.from_pandas(frame, preserve_index=any(frame.index.names))


def _of_series(series: Any) -> pa.Array:
    """Convert a column of pandas."""
    import pandas as pd
    import pyarrow as pa

    if isinstance(cells := series.array, pd.Categorical):
        known, codes = cells.categories, pa.array(cells.codes, mask=cells.codes < 0)
        is_text = isinstance(known.dtype, pd.StringDtype)
        known = pa.array(known.array) if is_text else as_column(known)
        return spelled(known).take(codes).dictionary_encode()
    return as_column(series) if _is_spelled_here(series.dtype) else pa.array(series)


def _is_spelled_here(kind: Any) -> bool:
    """Whether a type of pandas is one that Arrow would refuse, or spell in another way."""
    return kind.name.startswith(("object", "category", "interval", "period"))


def columns_of(frame: Any) -> dict[str, Any]:
    """Give the columns of `as_arrow`. Making a table of pandas' takes far longer than one row."""
    if hasattr(frame, "iloc") and frame.ndim == 2 and not any(frame.index.names):
        with suppress(TypeError, ValueError, NotImplementedError):  # `as_arrow` says what is wrong.
            found = {str(name): _of_series(series) for name, series in frame.items()}
            if len(found) == frame.shape[1]:
                return found
    table = as_arrow(frame)
    return dict(zip(table.column_names, table.columns, strict=True))


def _column_of(cells: Any) -> pa.Array | pa.ChunkedArray:
    """Convert one value of a dict of columns, which may be any library's series."""
    return as_arrow(cells).column(0) if is_frame(cells) else as_column(cells)


def _eager(frame: Any) -> Any:
    """Compute a lazy frame, and make a series a frame of one column. All else stays as it is."""
    import narwhals.stable.v2 as nw

    found = nw.from_native(frame, allow_series=True, pass_through=True)
    if isinstance(found, nw.LazyFrame):
        return found.collect().to_native()
    return found.to_frame().to_native() if isinstance(found, nw.Series) else frame
