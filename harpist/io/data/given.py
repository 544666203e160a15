"""What a user passes to a model's method: an array, a data frame or a list of texts."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from harpist.errors import UserError
from harpist.io.data.columns import name_key
from harpist.io.data.foreign import as_arrow, eager, is_frame
from harpist.io.data.frame import Frame, as_text
from harpist.io.data.rows import Matrix

_NUMBERED = re.compile(r"(column_)?\d+")  # The names of columns that had none.


class Given:
    """Rows that were passed to a model, whose columns are found by name if they have names.

    Args:
        rows: A data frame of any library, a dict of columns, an array, a SciPy matrix, or a list of
            texts or of rows, each a list or a dict.
        names: The names of the columns in order, for rows that have none of their own.
    """

    def __init__(self, rows: Any, names: Sequence[str] = ()) -> None:
        self._rows, self._names = _plain(rows), list(names)
        own = list(self._rows) if isinstance(self._rows, Mapping) else []
        self._own = {name_key(str(n)): n for n in own} | {n: n for n in own}
        is_unnamed = all(_NUMBERED.fullmatch(name) for name in names) or not any(
            isinstance(name, str) for name in own
        )
        is_series = len(own) == 1 and not isinstance(rows, Mapping | list) and _is_series(rows)
        if (is_unnamed or is_series) and len(own) == len(names) and not {*names} <= {*own}:
            self._own = dict(zip(names, own, strict=True))
        self._has_names = bool(own)

    @property
    def is_sparse(self) -> bool:
        """Whether the rows are a SciPy matrix."""
        return hasattr(self._rows, "tocsr")

    def numbers(self, columns: Sequence[str]) -> Matrix:
        """Take some numeric columns.

        Args:
            columns: Their names.

        Returns:
            A new float64 array with NaN for missing cells, or a CSR array if the rows are sparse.
        """
        if self.is_sparse:
            from scipy.sparse import csr_array

            matrix = csr_array(self._rows, dtype=np.float64, copy=True)
            if np.isinf(matrix.data).any():
                raise UserError("the rows must hold finite numbers")
            matrix.resize((matrix.shape[0], len(columns)))  # Sparse files end at their last entry.
            return matrix
        rows = self._rows
        is_ready = isinstance(rows, np.ndarray) and rows.dtype.kind in "biuf"
        is_ready = is_ready and rows.shape[1:] == (len(columns),) and [*columns] == self._names
        if is_ready and not np.isinf(rows).any():
            return rows.astype(np.float64)
        values = np.empty((len(self), len(columns)))
        for place, name in enumerate(columns):
            cells = self._column(name)
            try:
                values[:, place] = cells
            except (TypeError, ValueError):
                raise UserError(f"column {name!r} must hold numbers") from None
            if np.isinf(values[:, place]).any():
                raise UserError(f"column {name!r} must hold finite numbers")
        return values

    def texts(self, column: str) -> list[str]:
        """Take a column of text.

        Args:
            column: Its name.

        Returns:
            Its cells as text. A missing one is blank.
        """
        return _texts(self._column(column), column)

    def documents(self, column: str) -> list[str]:
        """Take a column of prose, in which anything but text or a missing cell is an error.

        Args:
            column: Its name.

        Returns:
            As for `texts`.
        """
        texts = _texts(cells := self._column(column), column)
        for row, (cell, text) in enumerate(zip(cells, texts, strict=True), 1):
            if text and not isinstance(cell, str):
                raise UserError(f"the model takes texts, but row {row} is {type(cell).__name__}")
        return texts

    def __len__(self) -> int:
        if self._has_names:
            return len(self._rows[next(iter(self._rows))])
        return self._rows.shape[0] if hasattr(self._rows, "shape") else len(self._rows)

    def _column(self, name: str) -> np.ndarray:
        """Find one column, by its name in any letter case or else by its position."""
        if self._has_names:
            if (own := self._own.get(name, self._own.get(name_key(name)))) is None:
                raise UserError(f"the rows have no column {name!r}, which the model needs")
            cells = self._rows[own]
            cells = np.asarray(cells, object if isinstance(cells, list) else None)
            if cells.shape != (len(self),):
                raise UserError(f"column {name!r} must have one cell for each row")
            return cells
        if not isinstance(self._rows, np.ndarray):
            self._rows = np.array(self._rows, object)
        rows, width = self._rows, len(self._names)
        if rows.ndim == 1 and (width == 1 or not len(rows)):
            rows = rows.reshape(len(rows), width)
        if rows.shape[1:] != (width,):
            raise UserError(f"the model takes rows of {width:,} columns, not of shape {rows.shape}")
        return rows[:, self._names.index(name)]


def _texts(cells: np.ndarray, column: str) -> list[str]:
    """Spell a column's cells as text."""
    if any(isinstance(cell, list | dict) for cell in cells):
        raise UserError(f"each cell of column {column!r} must be one text")
    return as_text(cells).tolist()


def _plain(rows: Any) -> Any:
    """Turn whatever has named columns into a dict of them, and any other iterable into a list."""
    if isinstance(rows, str):
        return [rows]
    if isinstance(rows, Mapping):  # With a cell for each name, it is one row.
        return {
            name: [cell] if np.isscalar(cell) or cell is None else cell
            for name, cell in rows.items()
        }
    if isinstance(rows, Frame):
        return {name: rows[name] for name in rows}
    if is_frame(rows):
        rows = eager(rows)
        if hasattr(rows, "iloc"):
            return {name: _pandas_cells(rows[name]) for name in rows.columns}
        table = as_arrow(rows)
        return {name: table[name].to_numpy() for name in table.column_names}
    if hasattr(rows, "shape"):
        return rows
    rows = list(rows)
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: [row.get(name) for row in rows] for name in names}
    return rows


def _pandas_cells(series: Any) -> np.ndarray:
    """A column of pandas, with NaN or None for each of its marks of a missing cell."""
    is_plain = isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf"
    return series.to_numpy() if is_plain else series.to_numpy(object, na_value=None)


def _is_series(rows: object) -> bool:
    """Whether these are the cells of one column, whose name does not matter."""
    return not hasattr(rows, "columns") and not hasattr(rows, "collect_schema")
