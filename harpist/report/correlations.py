"""The sections about the correlations of a table's columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harpist.io.data.frame import Frame
from harpist.report.sections import Section, heatmap, table
from harpist.report.words import joined, left_out

_MAPPED, _PAIRS = 40, 200
_STRONG, _WEAK = 0.9, 0.3


class Correlations:
    """The correlation of every two columns, the strongest first.

    Args:
        names: The columns.
        matrix: Columns x columns, with NaN where there is no correlation.
    """

    def __init__(self, names: Sequence[str], matrix: np.ndarray) -> None:
        self._names, self._matrix = np.array(names, object), matrix
        first, second = np.nonzero(np.triu(np.isfinite(matrix), 1))
        self._sizes = abs(matrix[first, second])
        best = np.argsort(-self._sizes, kind="stable")[:_PAIRS]
        self._first, self._second = first[best], second[best]

    def sentence(self) -> str:
        """Name the strongest pair, and count the other strong ones.

        Returns:
            A sentence for a conclusion, or nothing if no pair has a correlation.
        """
        if not len(self._sizes):
            return ""
        pair = [self._first[0], self._second[0]]
        names, value = joined(self._names[pair].tolist(), 2), self._matrix[*pair]
        if abs(value) < _WEAK:
            return f"No two columns go closely together: {names} do most, at {value:.2f}."
        others = int((self._sizes > _STRONG).sum()) - 1
        more = f", and {others:,} more {'pairs pass' if others > 1 else 'pair passes'} ±{_STRONG}"
        return f"The strongest correlation is {value:.2f}, of {names}{more * (others > 0)}."

    def sections(self, about: str = "") -> list[Section]:
        """Draw them.

        Args:
            about: A sentence on where they come from.

        Returns:
            A map of the columns that have the strongest, and a table of the pairs. Without a pair
            there are none.
        """
        if not len(self._sizes):
            return []
        sizes = np.nan_to_num(abs(self._matrix))
        np.fill_diagonal(sizes, 0)
        chosen = np.sort(np.argsort(-sizes.max(axis=1), kind="stable")[:_MAPPED])
        names, cells = self._names[chosen].tolist(), self._matrix[np.ix_(chosen, chosen)]
        if cut := left_out(_MAPPED, len(self._names), "columns"):
            about = f"{about} These columns have the strongest. {cut}".lstrip()
        pairs = {
            "column": self._names[self._first],
            "other": self._names[self._second],
            "correlation": self._matrix[self._first, self._second].round(12),
        }
        return [
            replace(
                heatmap("Correlations", names, names, cells, tints_diagonal=False), about=about
            ),
            replace(
                table("The strongest correlations", Frame(pairs)),
                about=left_out(_PAIRS, len(self._sizes), "pairs"),
            ),
        ]
