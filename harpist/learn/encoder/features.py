"""Some rows as an encoder gives them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from harpist.io.data.frame import Frame
from harpist.io.data.rows import Matrix, Sparse, csr

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Features:
    """Encoded rows. In `matrix`, the numbers come first, then the categories, and then the words.

    Attributes:
        numbers: Rows x the numeric columns, durations and dates' trends, with NaN for missing
            cells. It is a CSR array if the table is sparse.
        categories: Rows x the columns of categories and the dates' seasons. A cell is the number of
            its category, or negative if it is missing or unknown.
        words: A CSR array of the words' TF-IDF weights, or None if there is no prose.
        means: What stands in for a missing number, for each of `numbers`' columns.
        sizes: How many categories each of `categories`' columns has.
        ids: The rows' ids, if they came from `Encoder.encode`.
    """

    numbers: Matrix
    categories: np.ndarray
    words: csr_array | None
    means: np.ndarray
    sizes: np.ndarray
    ids: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.categories)

    def __getitem__(self, rows: slice | np.ndarray) -> Features:
        words, ids = (None if part is None else part[rows] for part in (self.words, self.ids))
        return Features(
            self.numbers[rows], self.categories[rows], words, self.means, self.sizes, ids
        )

    @staticmethod
    def concatenate(parts: Sequence[Features]) -> Features:
        """Stack rows of one encoder.

        Args:
            parts: One or more runs of rows.

        Returns:
            All their rows, without ids.
        """

        def stacked(matrices: list[Matrix]) -> Matrix:
            if isinstance(matrices[0], np.ndarray):
                return np.concatenate(matrices)
            return Sparse.concatenate([*map(Sparse, matrices)]).values

        first = parts[0]
        return Features(
            stacked([part.numbers for part in parts]),
            stacked([part.categories for part in parts]),
            None if first.words is None else stacked([part.words for part in parts]),
            first.means,
            first.sizes,
        )

    def filled(self) -> Matrix:
        """Fill the gaps in the numbers.

        Returns:
            `numbers`, with the column's mean in training for a missing cell.
        """
        numbers = self.numbers
        if isinstance(numbers, np.ndarray):
            gaps = np.isnan(numbers)
            return np.where(gaps, self.means, numbers) if gaps.any() else numbers
        data = np.where(np.isnan(numbers.data), self.means[numbers.indices], numbers.data)
        return csr(data, numbers.indices, numbers.indptr, len(self.means))

    def indicators(self) -> csr_array:
        """Make the features that are not numbers.

        Returns:
            A CSR array with a column of zeros and ones for each category, and then the words.
        """
        from scipy.sparse import hstack

        is_known, firsts = self.categories >= 0, np.cumsum(self.sizes) - self.sizes
        indices = (self.categories + firsts)[is_known]
        offsets = np.append(0, is_known.sum(axis=1).cumsum())
        ones = csr(np.ones(len(indices)), indices, offsets, int(self.sizes.sum()))
        return ones if self.words is None else hstack([ones, self.words], "csr")

    def matrix(self) -> csr_array:
        """Put all features side by side, in the order of `Encoder.feature_names`.

        Returns:
            A SciPy CSR array without gaps. Its `toarray()` makes it dense.
        """
        from scipy.sparse import csr_array, hstack

        return hstack([csr_array(self.filled()), self.indicators()], "csr")

    def per_row(self, **columns: ArrayLike) -> Frame:
        """Make the table that a model's `apply` returns.

        Args:
            **columns: A value for each row, by column name.

        Returns:
            The rows' `id`, and then those columns.
        """
        return Frame({"id": np.arange(len(self)) if self.ids is None else self.ids, **columns})
