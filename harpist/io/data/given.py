"""What a user passes to a model's method: an array, a data frame or a list of texts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from harpist.errors import UserError
from harpist.io.data.columns import name_key
from harpist.io.data.rows import Matrix


class Given:
    """Rows that were passed to a model, whose columns are found by name if they have names.

    Args:
        rows: A data frame, a dict of columns, an array, a SciPy matrix, or a list of rows or texts.
        names: The names of the columns in order, for rows that have none of their own.
    """

    def __init__(self, rows: Any, names: Sequence[str] = ()) -> None:
        self._rows: Any = [rows] if isinstance(rows, str) else rows
        self._names = list(names)
        own = getattr(rows, "column_names", getattr(rows, "columns", None))
        own = list(rows if isinstance(rows, Mapping) else () if own is None else own)
        self._own = {name_key(n): n for n in own if isinstance(n, str)} | {n: n for n in own}
        self._has_names = any(isinstance(name, str) for name in own)

    def numbers(self, columns: Sequence[str]) -> Matrix:
        """Take some numeric columns.

        Args:
            columns: Their names.

        Returns:
            A new float64 array with NaN for missing cells, or a CSR array if the rows are sparse.
        """
        if hasattr(self._rows, "tocsr"):
            from scipy.sparse import csr_array

            matrix = csr_array(self._rows, dtype=np.float64, copy=True)
            matrix.resize((matrix.shape[0], len(columns)))  # Sparse files end at their last entry.
            return matrix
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
        cells = self._column(column).tolist()
        return ["" if cell is None or str(cell) in ("nan", "<NA>") else str(cell) for cell in cells]

    def __len__(self) -> int:
        if self._has_names:
            return len(self._rows[next(iter(self._own.values()))])
        return self._rows.shape[0] if hasattr(self._rows, "shape") else len(self._rows)

    def _column(self, name: str) -> np.ndarray:
        """Find one column, by its name in any letter case or else by its position."""
        if self._has_names:
            if (own := self._own.get(name, self._own.get(name_key(name)))) is None:
                raise UserError(f"the rows have no column {name!r}, which the model needs")
            return np.asarray(self._rows[own])
        if not isinstance(self._rows, np.ndarray):
            self._rows = np.array(self._rows, object)
        rows, width = self._rows, len(self._names)
        rows = rows[:, None] if rows.ndim == 1 and width == 1 else rows
        if rows.shape[1:] != (width,):
            raise UserError(f"the model takes rows of {width:,} columns, not of shape {rows.shape}")
        return rows[:, self._names.index(name)]
