"""The ways in which categories group the rows: each column of them, and some pairs of columns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harpist.algorithms.trees.kernels.binning import CODE_BITS, KeyTable, find_levels


@dataclass(frozen=True)
class Groupings:
    """Some groupings, whose levels are numbered one after the other.

    Each one's first level is that of an unknown category or pair. A column's next is that of its
    missing cells, and then come its categories. A pair has a level for each of its `keys`.
    """

    members: np.ndarray  # Groupings x 2, as `find_levels` takes them. The pairs come last.
    firsts: np.ndarray  # Each one's first level, and last the number of levels.
    keys: np.ndarray  # Ascending. Each holds its grouping's number and its members' two codes.

    @staticmethod
    def of(sizes: np.ndarray, pairs: list[tuple[int, int]], codes: np.ndarray) -> Groupings:
        """Group by columns with so many categories, and by the `pairs` in some rows' codes."""
        keys = [
            np.unique((number << CODE_BITS | codes[one]) << CODE_BITS | codes[other])
            for number, (one, other) in enumerate(pairs, len(sizes))
        ]
        members = [(column, -1) for column in range(len(sizes))] + pairs
        return Groupings(
            np.array(members, np.int64).reshape(-1, 2),
            np.cumsum([0, *(sizes + 2), *(len(each) + 1 for each in keys)]),
            np.concatenate([np.empty(0, np.int64), *keys]),
        )

    @cached_property
    def are_pairs(self) -> np.ndarray:
        """1 for each pair, and 0 for each single column."""
        return (self.members[:, 1] >= 0).astype(np.int64)

    @cached_property
    def pair_levels(self) -> np.ndarray:
        """The level of each of the keys."""
        singles = len(self.members) - self.are_pairs.sum()
        earlier_pairs = (self.keys >> 2 * CODE_BITS) - singles
        return self.firsts[singles] + earlier_pairs + 1 + np.arange(len(self.keys))

    def levels(self, categories: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """Find rows x groupings of levels, from the rows' categories and dense numeric bins."""
        levels = np.empty((len(bins), len(self.members)), np.int32)
        if len(self.members):
            categories = np.ascontiguousarray(categories)
            found = self._table, self.pair_levels, levels
            find_levels(categories, bins, self.members, self.firsts, *found)
        return levels

    @cached_property
    def _table(self) -> KeyTable:
        """What finds a key."""
        return KeyTable.of(self.keys)[0]


def codes_of(categories: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Give members x rows of the codes that a pair's key holds."""
    return np.vstack([categories.T + 2, bins.T], dtype=np.int64)
