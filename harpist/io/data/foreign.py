"""Other libraries' data frames and series, as Arrow tables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from harpist.errors import UserError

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
            frame = (frame.to_frame() if frame.ndim == 1 else frame).rename(columns=str)
            return pa.Table.from_pandas(frame, preserve_index=any(frame.index.names))
        if isinstance(frame, pa.Array):
            frame = pa.chunked_array([frame])
        return pa.table(eager(frame))
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise UserError(f"cannot use the data frame as an input: {error}") from error


def eager(frame: Any) -> Any:
    """Compute a lazy frame, and make a series a frame of one column. All else stays as it is."""
    import narwhals.stable.v2 as nw

    found = nw.from_native(frame, allow_series=True, pass_through=True)
    if isinstance(found, nw.LazyFrame):
        return found.collect().to_native()
    return found.to_frame().to_native() if isinstance(found, nw.Series) else frame
