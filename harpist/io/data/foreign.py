"""Other libraries' data frames and series, as Arrow tables."""

from __future__ import annotations

from collections.abc import Mapping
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
        if isinstance(frame, pa.Array):
            frame = pa.chunked_array([frame])
        return pa.table(eager(frame))
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise UserError(f"cannot use the data frame as an input: {error}") from error


def _of_pandas(frame: Any) -> pa.Table:
    """Convert pandas' frame, whose columns of objects may hold values of several types."""
    import pandas as pd
    import pyarrow as pa

    frame = frame.rename(columns=str)
    for position, kind in enumerate(frame.dtypes):
        if isinstance(kind, pd.CategoricalDtype):
            cells = frame.iloc[:, position].cat
            codes = pa.array(cells.codes, mask=cells.codes.to_numpy() < 0)
            column = spelled(as_column(cells.categories)).take(codes).dictionary_encode()
        elif kind == "object" or isinstance(kind, pd.IntervalDtype | pd.PeriodDtype):
            column = as_column(frame.iloc[:, position])
        else:
            continue
        frame.isetitem(position, pd.arrays.ArrowExtensionArray(column))
    return pa.Table.from_pandas(frame, preserve_index=any(frame.index.names))


def _column_of(cells: Any) -> pa.Array | pa.ChunkedArray:
    """Convert one value of a dict of columns, which may be any library's series."""
    return as_arrow(cells).column(0) if is_frame(cells) else as_column(cells)


def eager(frame: Any) -> Any:
    """Compute a lazy frame, and make a series a frame of one column. All else stays as it is."""
    import narwhals.stable.v2 as nw

    found = nw.from_native(frame, allow_series=True, pass_through=True)
    if isinstance(found, nw.LazyFrame):
        return found.collect().to_native()
    return found.to_frame().to_native() if isinstance(found, nw.Series) else frame
