"""A worker's rows of a table, dense or sparse."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from harpist.io.data.columns import NumberedColumns
from harpist.io.data.frame import Frame

_PER_ROW = ("row_ids", "names", "labels", "codes")


@dataclass(eq=False, repr=False)
class Rows:
    """Returned from a plugin, all workers' rows become one matrix, by ascending `row_ids`."""

    values: Any
    row_ids: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    columns: Sequence[str] = ()
    names: np.ndarray | None = None  # From --id-column.
    labels: np.ndarray | None = None  # The first field of each line of LIBSVM.
    codes: np.ndarray | None = None  # A column for each text column that was asked for.

    def __post_init__(self) -> None:
        self.row_ids = np.asarray(self.row_ids, np.int64)
        self.columns = self.columns or NumberedColumns(self.values.shape[-1])

    @property
    def ids(self) -> np.ndarray:
        """What the user calls these rows: their --id-column, or else their numbers from 0."""
        return self.row_ids if self.names is None else self.names

    def per_row(self, **columns: ArrayLike) -> Frame:
        """A value a row, to be written in input order under the user's own ids."""
        return Frame({"id": self.ids, **columns}, order=self.row_ids)

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, rows: Any) -> Self:
        """The rows that a slice, mask or positions pick."""
        picked = {name: a[rows] for name in _PER_ROW if _is_given(a := getattr(self, name), self)}
        return type(self)(self.values[rows], columns=self.columns, **picked)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} rows and {len(self.columns):,} columns>"

    @classmethod
    def concatenate(cls, blocks: Sequence[Self]) -> Self:
        if len(blocks) == 1:
            return blocks[0]
        joined = {
            name: np.concatenate([getattr(block, name) for block in blocks])
            for name in _PER_ROW
            if all(_is_given(getattr(block, name), block) for block in blocks)
        }
        columns = max((block.columns for block in blocks), key=len)
        return cls(cls._stack([block.values for block in blocks]), columns=columns, **joined)

    @staticmethod
    def _stack(matrices: list[Any]) -> Any:
        return np.concatenate(matrices)


class Dense(Rows):
    """`values` is a float64 array with a row for each of `row_ids`, and NaN for missing cells."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)


@dataclass(eq=False, repr=False)
class Uncoded(Dense):
    """As a format gives it: with `Cells` for each text column, which become the `codes`."""

    cells: Sequence[Any] = ()
    bad: Any = None


@dataclass(eq=False, repr=False)
class Sparse(Rows):
    """`values` is a SciPy CSR array with a row for each of `row_ids`. Absent entries are zeros."""

    is_transposed: bool = False  # In a plugin's result: write these rows as the matrix's columns.

    @staticmethod
    def _stack(matrices: list[Any]) -> Any:
        from scipy.sparse import vstack

        width = max(matrix.shape[1] for matrix in matrices)
        return vstack([widened(matrix, width) for matrix in matrices], format="csr")


def csr(values: np.ndarray, indices: np.ndarray, offsets: np.ndarray, width: int) -> Any:
    from scipy.sparse import csr_array

    index = np.int32 if max(width, len(values)) < 2**31 else np.int64
    arrays = values, indices.astype(index, copy=False), offsets.astype(index, copy=False)
    return csr_array(arrays, shape=(len(offsets) - 1, width))


def widened(matrix: Any, width: int) -> Any:
    matrix = matrix.tocsr()
    return csr(matrix.data, matrix.indices, matrix.indptr, width)


def _is_given(array: np.ndarray | None, rows: Rows) -> bool:
    return array is not None and len(array) == len(rows)
