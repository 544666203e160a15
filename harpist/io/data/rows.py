"""A worker's rows of a table, dense or sparse."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from harpist.io.data.columns import NumberedColumns
from harpist.io.data.frame import Frame, RowChoice, whole_numbers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Matrix: TypeAlias = Any  # A NumPy array in `Dense`, and a SciPy CSR array in `Sparse`.

_PER_ROW = ("row_ids", "names", "labels", "codes")


@dataclass(eq=False, repr=False)
class Rows:
    """What `Dense` and `Sparse` share."""

    values: Matrix
    row_ids: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    columns: Sequence[str] = ()
    names: np.ndarray | None = None  # From --id-column.
    labels: np.ndarray | None = None
    codes: np.ndarray | None = None
    place: int = field(default=0, kw_only=True)  # Of a chunk's first row: see `Chunks.first_row`.
    bad: Any = field(default=None, init=False)  # A format's `BadCells`, under --bad-values.

    def __post_init__(self) -> None:
        self.values = self._as_matrix(self.values)
        self.row_ids = whole_numbers(self.row_ids, "row_ids")
        if self.row_ids.shape not in ((0,), (len(self),)):
            raise ValueError(
                f"{len(self):,} rows need as many row_ids, not an array of {self.row_ids.shape}"
            )
        if self.columns is None or not len(self.columns):
            self.columns = NumberedColumns(self.values.shape[-1])

    @property
    def is_numbered(self) -> bool:
        """Whether every row has a row id."""
        return len(self.row_ids) == len(self)

    @property
    def ids(self) -> np.ndarray:
        """What the user calls these rows: their --id-column, or else their numbers from 0."""
        return self.row_ids if self.names is None else self.names

    def per_row(self, **columns: ArrayLike) -> Frame:
        """Make a table of a value for each row, under the user's own ids.

        Args:
            **columns: The values, by column name.

        Returns:
            This worker's part of a frame that is written in the input's order.
        """
        if not self.is_numbered:
            raise ValueError("per_row needs rows with row_ids, which unnumbered() leaves out")
        return Frame({"id": self.ids, **columns}, order=self.row_ids)

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, rows: RowChoice) -> Self:
        """The rows that a slice, mask or positions pick."""
        picked = {name: a[rows] for name in _PER_ROW if _is_given(a := getattr(self, name), self)}
        return type(self)(self.values[rows], columns=self.columns, **picked)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} rows and {len(self.columns):,} columns>"

    @classmethod
    def concatenate(cls, blocks: Sequence[Self]) -> Self:
        """The rows of several blocks, one block after another."""
        if len(blocks) == 1:
            return blocks[0]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(block, name) for block in blocks])
            for name in _PER_ROW
            if all(_is_given(getattr(block, name), block) for block in blocks)
        }
        columns = max((block.columns for block in blocks), key=len)
        return cls(cls._stack([block.values for block in blocks]), columns=columns, **joined)

    @staticmethod
    def _stack(matrices: list[Matrix]) -> Matrix:
        """The matrices' rows, one after another."""
        return np.concatenate(matrices)

    @staticmethod
    def _as_matrix(values: Matrix) -> Matrix:
        """The values in the form that this kind of rows holds."""
        if hasattr(values, "tocsr"):
            raise TypeError("Dense takes an array; for a SciPy matrix, use Sparse")
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(float), np.nan)
        if (array := np.asarray(values)).ndim == 0:
            raise TypeError(f"Dense takes an array with a row for each row id, not {values!r}")
        return array


class Dense(Rows):
    """Some rows of a table, as an array. `rows[choice]` picks by a slice, a mask or positions.

    Args:
        values: An array with a row for each row id.
        row_ids: Each row's place among all workers' rows. Returned from a plugin, those rows
            become one matrix by ascending `row_ids` or, without any, in rank order.

    Attributes:
        values: For an input, float64, with NaN for missing cells.
        row_ids: For an input, the rows' numbers in it, from 0.
        columns: The columns' names.
        labels: For LIBSVM, the first field of each line.
        codes: From `RawTable.chunks`, a column of codes for each text column.
    """

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)


@dataclass(eq=False, repr=False)
class Uncoded(Dense):
    """As a format gives it: with `Cells` for each text column, which become the `codes`."""

    cells: Sequence[Any] = ()

    @staticmethod
    def _as_matrix(values: Matrix) -> Matrix:
        return values  # They may be `Columns`.


@dataclass(eq=False, repr=False)
class Sparse(Rows):
    """Some rows of a sparse table. `rows[choice]` picks by a slice, a mask or positions.

    Args:
        values: A SciPy matrix with a row for each row id.
        row_ids: Each row's place among all workers' rows. Returned from a plugin, those rows
            become one matrix by ascending `row_ids` or, without any, in rank order.

    Attributes:
        values: A CSR array. Absent entries are zeros.
        row_ids: For an input, the rows' numbers in it, from 0.
        columns: The columns' names.
        labels: For LIBSVM, the first field of each line.
        is_transposed: In a plugin's result, has these rows written as the matrix's columns.
    """

    is_transposed: bool = False

    @staticmethod
    def _as_matrix(values: Matrix) -> Matrix:
        if hasattr(values, "tocsr"):
            return values.tocsr()
        from scipy.sparse import csr_array

        return csr_array(np.asarray(values))

    @staticmethod
    def _stack(matrices: list[Matrix]) -> Matrix:
        from scipy.sparse import vstack

        width = max(matrix.shape[1] for matrix in matrices)
        return vstack([widened(matrix, width) for matrix in matrices], format="csr")


def csr(values: np.ndarray, indices: np.ndarray, offsets: np.ndarray, width: int) -> csr_array:
    """A CSR array from its three arrays, with indices no wider than they need be."""
    from scipy.sparse import csr_array

    index = np.int32 if max(width, len(values)) < 2**31 else np.int64
    arrays = values, indices.astype(index, copy=False), offsets.astype(index, copy=False)
    return csr_array(arrays, shape=(len(offsets) - 1, width))


def widened(matrix: csr_array, width: int) -> csr_array:
    """The same entries in a matrix of `width` columns."""
    matrix = matrix.tocsr()
    return csr(matrix.data, matrix.indices, matrix.indptr, width)


def _is_given(array: np.ndarray | None, rows: Rows) -> bool:
    """Whether an optional array has a value for each of the rows."""
    return array is not None and len(array) == len(rows)
