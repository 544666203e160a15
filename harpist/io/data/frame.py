"""Named columns: what a plugin returns to have a CSV file written, and what loading one gives."""

from __future__ import annotations

import html
import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, make_dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from harpist.io.data.arrow import is_missing

if TYPE_CHECKING:
    import polars
    from pandas import DataFrame

RowChoice = slice | np.ndarray | Sequence[int]  # A slice, a mask, or positions.

_SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_LETTERS = 20, 50, 200  # In a notebook.


class Coded:
    """A column of a `Frame` whose texts repeat. It is made and written much sooner than the texts.

    The frame gives it back as an ordinary array of texts.

    Args:
        texts: The texts that the rows choose from, such as those of `Names.texts`.
        codes: Each row's position in `texts`.
    """

    dtype = np.dtype(object)

    def __init__(self, texts: Sequence[str] | np.ndarray, codes: ArrayLike) -> None:
        self.texts, self.codes = as_text(np.asarray(texts, object)), np.asarray(codes)
        self.shape = self.codes.shape
        if not self.codes.size:
            self.codes = self.codes.astype(np.intp)
        elif self.codes.dtype.kind not in "iu":
            raise ValueError(f"codes must be whole numbers, not {self.codes.dtype}")
        elif not 0 <= self.codes.min() <= self.codes.max() < len(self.texts):
            raise ValueError(f"codes must be positions among the {len(self.texts):,} texts")

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: RowChoice) -> np.ndarray | Coded:
        codes = self.codes[rows]
        return Coded(self.texts, codes) if codes.size > len(self.texts) else self.texts[codes]

    def __array__(self, dtype: object = None, copy: bool | None = None) -> np.ndarray:
        return self.texts[self.codes]


class Frame:
    """Columns of one length, each of numbers or of text.

    `frame[name]` is a column, and `frame[rows]` is a frame of the rows that a slice, a mask or
    positions pick. It speaks the Arrow stream protocol, and shows as a table in a notebook.

    Args:
        columns: Values by name, or `Coded` texts. None is a missing value: NaN among numbers, and
            empty among text.
        order: A whole number for each row. With it, the frame is this worker's part of a larger
            one, written by ascending `order`. Without, it must be the same on every worker.

    Attributes:
        order: An array of the order that it was given, or None.
    """

    def __init__(self, columns: Mapping[str, ArrayLike], order: ArrayLike | None = None) -> None:
        checked = {str(name): _column(values) for name, values in columns.items()}
        if len(checked) < len(columns):
            raise ValueError(f"a frame's columns need distinct names, not {list(columns)}")
        self._hold(checked, order)

    @staticmethod
    def _of(columns: Mapping[str, np.ndarray | Coded], order: np.ndarray | None) -> Frame:
        """A frame of other frames' columns, whose cells need no second look."""
        frame = Frame.__new__(Frame)
        frame._hold(columns, order)  # noqa: SLF001
        return frame

    def _hold(self, columns: Mapping[str, np.ndarray | Coded], order: ArrayLike | None) -> None:
        """Keep the columns and the order, after checking their lengths."""
        self._columns = dict(columns)
        self.order = None if order is None else whole_numbers(order, "a frame's order")
        shapes = {name: np.shape(column) for name, column in self._columns.items()}
        if self.order is not None:
            shapes["order"] = self.order.shape
        if len(set(shapes.values())) != 1 or any(len(shape) != 1 for shape in shapes.values()):
            raise ValueError(f"a frame needs columns of one length, not {shapes}")

    @property
    def columns(self) -> list[str]:
        """The columns' names, in order."""
        return list(self._columns)

    def to_pandas(self) -> DataFrame:
        """Convert the frame. This needs pandas.

        Returns:
            A data frame of the same columns.
        """
        import pandas

        return pandas.DataFrame({name: self[name] for name in self})

    def to_polars(self) -> polars.DataFrame:
        """Convert the frame. This needs Polars.

        Returns:
            A data frame of the same columns.
        """
        import polars

        return polars.DataFrame(self)

    def records(self) -> list[dict[str, Any]]:
        """Convert the frame to plain Python values.

        Returns:
            A dict for each row, from the columns' names to its cells.
        """
        rows = zip(*(self[name].tolist() for name in self), strict=True)
        return [dict(zip(self._columns, row, strict=True)) for row in rows]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        import pyarrow as pa

        columns = {
            name: pa.array(self[name], pa.large_string() if self[name].dtype.hasobject else None)
            for name in self
        }
        return pa.table(columns).__arrow_c_stream__(requested_schema)

    def __array__(self, dtype: object = None, copy: bool | None = None) -> np.ndarray:
        """An object for each row, with an attribute for each column.

        `pandas.DataFrame(frame)` asks for this, and finds names only in dataclasses. Their fields
        are renamed, as a column's name need not be an identifier.
        """
        names = [f"column_{n}" for n in range(len(self._columns))]
        kind = make_dataclass(
            "Row", names, bases=(SimpleNamespace,), init=False, repr=False, eq=False
        )
        for field, name in zip(fields(kind), self._columns, strict=True):
            field.name = name
        return np.array([kind(**row) for row in self.records()], object)

    def _repr_html_(self) -> str:
        def row(tag: str, cells: Sequence[object]) -> str:
            texts = (html.escape(str(cell)[:_SHOWN_LETTERS]) for cell in cells[:_SHOWN_COLUMNS])
            return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"

        body = "".join(row("td", [*cells.values()]) for cells in self[:_SHOWN_ROWS].records())
        size = f"{len(self):,} rows, {len(self._columns):,} columns"
        return f"<table><thead>{row('th', self.columns)}</thead>{body}</table><p>{size}</p>"

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    @overload
    def __getitem__(self, key: str) -> np.ndarray: ...

    @overload
    def __getitem__(self, key: RowChoice) -> Frame: ...

    def __getitem__(self, key: Any) -> np.ndarray | Frame:
        if isinstance(key, str):
            column = self._columns[key] = np.asarray(self._columns[key])
            return column
        order = None if self.order is None else self.order[key]
        return Frame._of({name: column[key] for name, column in self._columns.items()}, order)

    def __repr__(self) -> str:
        return f"<Frame of {len(self):,} rows: {', '.join(self._columns)}>"

    @staticmethod
    def concatenate(frames: Sequence[Frame]) -> Frame:
        """Join frames that have the same columns.

        Args:
            frames: At least one frame.

        Returns:
            Their rows, one frame after another, with their orders if they have any.
        """
        frames = [frame for frame in frames if len(frame)] or frames[:1]
        orders = [frame.order for frame in frames if frame.order is not None]
        columns = {name: _joined([held(frame, name) for frame in frames]) for name in frames[0]}
        return Frame._of(columns, np.concatenate(orders) if orders else None)


def held(frame: Frame, name: str) -> np.ndarray | Coded:
    """A frame's column, without spelling out one that is coded."""
    return frame._columns[name]  # noqa: SLF001


def whole_numbers(values: ArrayLike, name: str) -> np.ndarray:
    """The values as int64. It is an error, which calls them `name`, if that would change any."""
    given = np.asarray(values)
    with np.errstate(invalid="ignore"):
        whole = given.astype(np.int64, copy=False)
    if given.dtype.kind != "i" and not np.array_equal(whole, given):
        raise ValueError(f"{name} must be whole numbers, not {given.dtype} like {given.flat[0]!r}")
    return whole


def as_text(column: np.ndarray) -> np.ndarray:
    """A column as Python strings, with empty ones for missing values."""
    return np.array(["" if is_missing(cell) else str(cell) for cell in column.tolist()], object)


def _joined(columns: list[np.ndarray | Coded]) -> np.ndarray | Coded:
    """Columns one after another, as text if any of them is, and coded if any of them is."""
    if any(isinstance(column, Coded) for column in columns):
        coded = [c if isinstance(c, Coded) else Coded(as_text(c), range(len(c))) for c in columns]
        firsts = np.cumsum([0, *(len(part.texts) for part in coded[:-1])])
        codes = [part.codes.astype(np.intp) + n for part, n in zip(coded, firsts, strict=True)]
        return Coded(np.concatenate([part.texts for part in coded]), np.concatenate(codes))
    arrays = [np.asarray(column) for column in columns]
    is_mixed = len({array.dtype.hasobject for array in arrays}) > 1
    return np.concatenate([as_text(array) for array in arrays] if is_mixed else arrays)


def _column(values: ArrayLike) -> np.ndarray | Coded:
    """Numbers, or else Python strings, so that one long text costs only itself."""
    if isinstance(values, Coded):
        return values
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        values = values.tolist()
    is_listed = isinstance(values, list | tuple)
    is_text = isinstance(values, list | tuple) and any(isinstance(v, str) for v in values[:1])
    array = np.asarray(values, object if is_text else None)
    if array.dtype.kind in "biuf" or array.ndim != 1:
        return array
    if array.dtype.kind in "mM":
        array = array.astype(str)
    elif is_listed:
        array = np.asarray(values, object)  # NumPy spells a NaN among texts as "nan".
    cells = array.tolist()
    if array.dtype.hasobject and set(map(type, cells)) <= {str}:
        return array
    numeric = _as_numbers(cells)
    return as_text(array) if numeric is None else numeric


def _as_numbers(cells: list[Any]) -> np.ndarray | None:
    """The cells with NaN for missing ones, if the others are numbers that an array can hold."""
    given = [cell for cell in cells if not is_missing(cell)]
    if not given or not all(isinstance(cell, numbers.Real | np.bool_) for cell in given):
        return None
    array = np.array([np.nan if is_missing(cell) else cell for cell in cells])
    is_rounded = array.dtype.kind == "f" and any(
        isinstance(cell, numbers.Integral) and abs(int(cell)) > 2**53 for cell in given
    )
    return None if array.dtype.hasobject or is_rounded else array
