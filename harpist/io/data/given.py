"""What a user passes to a model's method, as typed columns."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from harpist.errors import UserError, printable
from harpist.io.data.arrow import is_missing
from harpist.io.data.columns import name_key
from harpist.io.data.foreign import columns_of, is_frame
from harpist.io.data.frame import Coded, Frame, held
from harpist.io.data.matching import by_name, by_position
from harpist.io.data.rows import Matrix
from harpist.io.data.typed import Column, as_coded, column_of, parsed_numbers, python_cells

_ELEMENT = re.compile(r"(.+)(?:_(\d+)|\[(\d+)\])", re.DOTALL)  # The column of a vector's element.


class Parsed(NamedTuple):
    """Rows that a reader has parsed, under the names that a model has for their columns."""

    numbers: Matrix
    columns: Sequence[str]  # Of the numbers.
    texts: Mapping[str, Coded]
    missing: frozenset[str]  # The marks that it read with, in place of the model's own.
    units: Mapping[str, str]
    ids: np.ndarray
    labels: np.ndarray | None  # Of LIBSVM.
    is_written: bool  # Whether they come from delimited text, which has no types.


class Given:
    """Rows that were passed to a model, whose columns are found by name if they have names.

    Args:
        rows: A data frame of any library, a dict of columns, an array, a SciPy matrix, or a list of
            texts or of rows, each a list or a dict.
        names: The columns that the model needs, in their order in rows without names.
        layouts: Longer lists of names, which such rows may follow too.
    """

    def __init__(
        self, rows: Any, names: Sequence[str] = (), layouts: Sequence[Sequence[str]] = ()
    ) -> None:
        self._layouts, self._vectors = [names, *layouts], dict[str, np.ndarray]()
        self.units: dict[str, str] = {}  # No part of the public API, nor are the next three.
        self.parsed, self.own = None, dict[str, Any]()
        self.matrix: Matrix = None
        self._places: dict[str, int] | None = None
        if isinstance(rows, Parsed):
            self.parsed, self.units, self.matrix = rows, dict(rows.units), rows.numbers
            if not self.is_sparse:
                self.own = {**dict(zip(rows.columns, rows.numbers.T, strict=True)), **rows.texts}
        elif isinstance(found := _plain(rows, self._layouts), dict):
            self.own = found
            if len(found) == len(names) == 1 and _is_series(rows):
                self._places = {names[0]: 0}
        else:
            self.matrix = found
        self._order = list(self.own.values())

    @property
    def is_sparse(self) -> bool:
        """Whether the rows are a SciPy matrix."""
        return hasattr(self.matrix, "tocsr")

    def has(self, column: str) -> bool:
        """Say whether the rows have a column.

        Args:
            column: One of the `names`, or a name in the `layouts`.

        Returns:
            True if they have it.
        """
        return not self.is_sparse and self._find(column) is not None

    def numbers(
        self, columns: Sequence[str], decimal: str = ".", missing: Sequence[str] = ()
    ) -> Matrix:
        """Take some numeric columns. Texts in them are read as the cells of a CSV file are.

        Args:
            columns: Their names.
            decimal: The decimal mark of such texts.
            missing: More texts that stand for a missing cell.

        Returns:
            A new float64 array with NaN for missing cells, or a CSR array if the rows are sparse.
        """
        if self.is_sparse:
            from scipy.sparse import csr_array

            matrix = csr_array(self.matrix, dtype=np.float64, copy=True)
            if np.isinf(matrix.data).any():
                raise UserError("the rows must hold finite numbers")
            matrix.resize((matrix.shape[0], len(columns)))  # Sparse files end at their last entry.
            return matrix
        rows, own = self.matrix, self.parsed.columns if self.parsed else self._layouts[0]
        is_ready = rows is not None and rows.dtype.kind in "biuf" and rows.shape[1:] == (len(own),)
        if is_ready and (own is columns or own[: len(columns)] == columns[:]):
            values = rows[:, : len(columns)].astype(np.float64, order="C")
        else:
            values = np.empty((len(self), len(columns)))
            for place, name in enumerate(columns):
                values[:, place], unit = parsed_numbers(self._column(name), name, decimal, missing)
                self.units |= {name: unit} if unit else {}
        if (is_infinite := np.isinf(values)).any():
            name = columns[is_infinite.any(axis=0).argmax()]
            raise UserError(f"column {name!r} must hold finite numbers")
        return values

    def coded(self, column: str) -> Coded:
        """Take a column as its distinct texts and a code for each row.

        Args:
            column: Its name.

        Returns:
            The column. Whole numbers have no `.0`, and a missing cell is blank.
        """
        return as_coded(self._column(column), column)

    def texts(self, column: str) -> list[str]:
        """Take a column of text.

        Args:
            column: Its name.

        Returns:
            Its cells as text. A missing one is blank.
        """
        return np.asarray(self.coded(column)).tolist()

    def documents(self, column: str) -> list[str]:
        """Take a column of prose, in which anything but text or a missing cell is an error.

        Args:
            column: Its name.

        Returns:
            As for `texts`.
        """
        cells = python_cells(self._column(column))
        for row, cell in enumerate(cells, 1):
            if not isinstance(cell, str) and not is_missing(cell):
                raise UserError(f"the model takes texts, but row {row} is {type(cell).__name__}")
        return [cell if isinstance(cell, str) else "" for cell in cells]

    def ids(self, column: str | None = None) -> np.ndarray:
        """Take the names of the rows.

        Args:
            column: The column that held them in training.

        Returns:
            The texts in that column, or else in one named `id` that is not among the `names`, or
            else the rows' numbers from 0.
        """
        if self.parsed:
            return self.parsed.ids
        if column and self.has(column):
            return np.asarray(self.coded(column))
        found = {name_key(name): cells for name, cells in self.own.items()}
        for key in map(name_key, filter(None, [column, "id"])):
            if key in found and key not in map(name_key, self._layouts[0]):
                return np.asarray(as_coded(self._typed(found[key], key), key))
        return np.arange(len(self))

    def __len__(self) -> int:
        return len(self._order[0]) if self.matrix is None else self.matrix.shape[0]

    def _column(self, name: str) -> Column:
        """Fetch a column that must be there."""
        if (cells := self._find(name)) is None:
            raise UserError(f"the rows have no column {name!r}, which the model needs")
        return self._typed(cells, name)

    def _typed(self, cells: Any, name: str) -> Column:
        """Convert a column, and check its length."""
        if len(column := column_of(cells)) != len(self):
            raise UserError(f"column {name!r} must have one cell for each row")
        return column

    def _find(self, name: str) -> Any:
        """Look for a column: among the rows' own, or as an element of one of their vectors."""
        if self.parsed:
            return self.own.get(name)
        if not self.own:
            rows = self.matrix
            if rows.ndim == 1 and (len(self._layouts[0]) == 1 or not len(rows)):
                rows = rows.reshape(len(rows), len(self._layouts[0]))
            if rows.ndim != 2:
                width = len(self._layouts[0])
                raise UserError(
                    f"the model takes rows of {width:,} columns, not of shape {rows.shape}"
                )
            self._places = self._places or by_position(rows.shape[1], self._layouts)
            return rows[:, self._places[name]] if name in self._places else None
        if self._places is None:
            self._places = by_name(list(self.own), self._layouts)
        if name in self._places:
            return self._order[self._places[name]]
        if name in self.own and not any(name in layout for layout in self._layouts):
            return self.own[name]
        if (element := _ELEMENT.fullmatch(name)) and element[1] in self._places:
            return self._vector(element[1])[:, int(element[2] or element[3])]
        return None

    def _vector(self, name: str) -> np.ndarray:
        """Turn a column of lists into a matrix, with NaN in the rows that have none."""
        if name not in self._vectors:
            elements = (_ELEMENT.fullmatch(known) for known in self._layouts[-1])
            length = sum(bool(element) and element[1] == name for element in elements)  # type: ignore[index]
            self._vectors[name] = matrix = np.full((len(self), length), np.nan)
            for row, cell in enumerate(python_cells(self._column(name))):
                try:
                    if cell := json.loads(cell or "null") if isinstance(cell, str) else cell:
                        matrix[row] = np.array(cell, float).reshape(length)
                except (TypeError, ValueError):
                    raise UserError(
                        f"column {name!r} must hold lists of {length:,} numbers, but row {row + 1} "
                        f"has {printable(str(cell))}"
                    ) from None
        return self._vectors[name]


def _plain(rows: Any, layouts: Sequence[Sequence[str]]) -> dict[str, Any] | Matrix:
    """Turn whatever has named columns into a dict of them, and all else into a matrix."""
    if isinstance(rows, Given):
        return rows.own or rows.matrix
    if rows is None:
        raise UserError("the model needs rows, and not None")
    if isinstance(rows, Mapping) and hasattr(rows, "row_batches"):  # A result.
        rows = Frame.concatenate([*rows.row_batches()])
    if hasattr(rows, "iloc") and rows.ndim == 1 and len(layouts[0]) > 1:  # One row of pandas.
        rows = [rows.to_dict()]
    if getattr(getattr(rows, "dtype", None), "names", None):
        rows = {name: rows[name] for name in rows.dtype.names}
    if isinstance(rows, Mapping):  # With a cell for each name, it is one row.
        is_row = any(isinstance(c, str) or not hasattr(c, "__len__") for c in rows.values())
        found = {str(name): [cells] if is_row else cells for name, cells in rows.items()}
        return found or np.empty(0)
    if isinstance(rows, Frame):
        return {name: held(rows, name) for name in rows}
    if is_frame(rows):
        return columns_of(rows)
    if hasattr(rows, "shape"):
        return np.ma.filled(rows.astype(float), np.nan) if np.ma.isMA(rows) else rows
    rows = [rows] if isinstance(rows, str) else list(rows)
    rows = [row._asdict() if hasattr(row, "_asdict") else row for row in rows]
    if rows and all(isinstance(row, Mapping) for row in rows):
        return _columns_of(rows, layouts)
    return np.array(rows, object)


def _columns_of(rows: list[Mapping[Any, Any]], layouts: Sequence[Sequence[str]]) -> dict[str, Any]:
    """Gather dicts into columns. A key may differ in letter case from row to row.

    A row that lacks a needed key has a missing cell there, unless it has a key of its own instead.
    """
    exact = {name for layout in layouts for name in layout}
    loose = {name_key(name): name for name in exact}
    keys = dict.fromkeys(key for row in rows for key in row)
    names = {k: str(k) if str(k) in exact else loose.get(name_key(str(k))) for k in keys}
    shared = {*rows[0]}.intersection(*rows)
    columns = {
        names[key] or str(key): [None] * len(rows) for key in keys if names[key] or key in shared
    }
    needed = columns.keys() & layouts[0]
    for number, row in enumerate(rows):
        strays = [key for key in row if not names[key] and key not in shared]
        if strays and (lacking := needed - {names[key] for key in row}):
            raise UserError(
                f"row {number + 1} has no {min(lacking)!r}, which the model needs. It has "
                f"'{printable(str(strays[0]))}', which the model does not know."
            )
        for key, cell in row.items():
            is_outranked = names[key] != key and names[key] in row  # By the exact name.
            if (names[key] or key in shared) and not is_outranked:
                columns[names[key] or str(key)][number] = cell
    return columns or {"": [None] * len(rows)}


def _is_series(rows: object) -> bool:
    """Whether these are the cells of one column, whose name does not matter."""
    is_table = hasattr(rows, "columns") or hasattr(rows, "collect_schema")
    return not is_table and not isinstance(rows, Mapping | list)
