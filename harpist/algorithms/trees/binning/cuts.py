"""Where each numeric feature is cut into bins."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from harpist.algorithms.trees.kernels.binning import bin_dense, bin_entries
from harpist.learn.encoder import Encoder, Features

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_BINS = 255  # Beside that of the missing cells.
_DENSE_SHARE = 0.2  # A sparse column with entries in more of the rows is held as a dense one.
_ENTRIES_A_BIN, _FEWEST_BINS = 16, 3  # Of a column that stays sparse.


@dataclass(frozen=True)
class Cuts:
    """The edges between the bins of some columns, which count the numbers and then the words.

    Bin 0 is that of the missing cells. A value is in bin 1 + the number of edges below it.
    """

    columns: np.ndarray  # Those held densely, and then the others. Each run ascends.
    dense: int  # The number of the former.
    edges: np.ndarray
    starts: np.ndarray  # Of each column's edges, and last their end.
    ticks: np.ndarray  # The columns in which a blank is 0.

    @staticmethod
    def fit(sample: Features, encoder: Encoder) -> Cuts:
        """Choose edges from a sample. A column that is the same in all its rows is left out."""
        numbers = encoder.numbers
        ticks = np.flatnonzero(np.isin(numbers.names, numbers.ticks) if numbers.ticks else [])
        unused = np.flatnonzero(~numbers.is_used).tolist() if numbers.unused else []
        (matrix, wide), dense, sparse = _parts(sample, ticks), {}, dict[int, np.ndarray]()
        for column in sorted({*range(matrix.shape[1])}.difference(unused)):
            values, counts = np.unique(matrix[:, column], return_counts=True)
            if len(values) > 1:
                dense[column] = edges_between(values, counts, MOST_BINS)
        for column, entries in _filled_columns(wide) if wide is not None else ():
            values, counts = np.unique(np.append(entries, 0), return_counts=True)
            counts[values == 0] += len(sample) - len(entries) - 1
            is_dense = len(entries) > _DENSE_SHARE * len(sample)
            most = MOST_BINS if is_dense else _FEWEST_BINS + len(entries) // _ENTRIES_A_BIN
            found = edges_between(values[counts > 0], counts[counts > 0], min(most, MOST_BINS))
            (dense if is_dense else sparse)[matrix.shape[1] + column] = found
        edges = [*dense.values(), *sparse.values()]
        columns, starts = np.array([*dense, *sparse], np.int64), np.cumsum([0, *map(len, edges)])
        return Cuts(columns, len(dense), np.concatenate([np.empty(0), *edges]), starts, ticks)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of each column's bins, with that of the missing cells."""
        return np.diff(self.starts) + 2

    @cached_property
    def absent_bins(self) -> np.ndarray:
        """The bin of 0 in each column that stays sparse."""
        below = np.append(0, np.cumsum(self.edges < 0))[self.starts[self.dense :]]
        return (np.diff(below) + 1).astype(np.uint8)

    def bins(self, features: Features) -> tuple[np.ndarray, csr_array | None]:
        """Bin rows. Returns rows x the dense columns, and the entries of the others, if any."""
        matrix, wide = _parts(features, self.ticks)
        columns, entries = self.columns[: self.dense], None
        if wide is not None:
            first = matrix.shape[1]
            further = wide[:, columns[columns >= first] - first].toarray()
            matrix, columns = np.hstack([matrix[:, columns[columns < first]], further]), self._all
            if len(self.columns) > self.dense:
                entries = wide[:, self.columns[self.dense :] - first]
                entries.sort_indices()
                values, cuts = entries.data.astype(float), entries.indices.astype(np.int64)
                entries.data = np.empty(len(values), np.uint8)
                bin_entries(values, cuts + self.dense, self.edges, self.starts, entries.data)
        bins = np.empty((len(matrix), self.dense), np.uint8)
        bin_dense(np.require(matrix, float, ["C", "W"]), columns, self._padded, bins)
        return bins, entries

    @cached_property
    def _all(self) -> np.ndarray:
        """The numbers of the dense columns among themselves."""
        return np.arange(self.dense)

    @cached_property
    def _padded(self) -> np.ndarray:
        """The dense columns' edges, as `bin_dense` takes them."""
        padded = np.full((self.dense, 256), np.inf)
        is_edge = np.arange(256) < self.sizes[: self.dense, None] - 2
        padded[is_edge] = self.edges[: self.starts[self.dense]]
        return np.hstack([padded, padded[:, 15::16]])


def edges_between(values: np.ndarray, counts: np.ndarray, most: int) -> np.ndarray:
    """Cut distinct ascending values, of which the last may be NaN, into at most so many bins.

    A value weighs the root of its count, so that a common one does not use up the bins.
    """
    values, weights = values[~np.isnan(values)], np.sqrt(counts[~np.isnan(values)])
    lasts = np.arange(len(values) - 1)
    if len(values) > most:
        totals = np.cumsum(weights)
        lasts = np.flatnonzero(np.diff(np.floor((totals - weights / 2) * most / totals[-1])))
    middles = values[lasts] / 2 + values[lasts + 1] / 2
    return np.where(middles < values[lasts + 1], middles, values[lasts])


def _filled_columns(matrix: csr_array) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each column that has entries, with those."""
    by_column = matrix.tocsc()
    for column in np.flatnonzero(np.diff(by_column.indptr)).tolist():
        yield column, by_column.data[by_column.indptr[column] : by_column.indptr[column + 1]]


def _parts(features: Features, ticks: np.ndarray) -> tuple[np.ndarray, csr_array | None]:
    """Split the numbers and the words into a dense matrix, and a sparse one that follows it."""
    if not isinstance(numbers := features.numbers, np.ndarray):
        return np.empty((len(features), 0)), numbers
    if len(ticks):
        numbers = numbers.copy()
        numbers[:, ticks] = np.nan_to_num(numbers[:, ticks])
    return numbers, features.words
