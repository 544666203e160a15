"""All that turns an encoder's features into bins. It is stored with the model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harpist import Result
from harpist.algorithms.trees.binning.cuts import Cuts
from harpist.algorithms.trees.binning.groupings import Groupings
from harpist.algorithms.trees.kernels.binning import look_up, transpose
from harpist.algorithms.trees.kernels.layout import Binned
from harpist.learn.encoder import Encoder, Features

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_NO_ENTRIES = np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.uint8)


class Coded(NamedTuple):
    """Rows of which all is known but the bins of their levels."""

    bins: np.ndarray  # Rows x the dense numeric features.
    levels: np.ndarray  # Rows x groupings.
    entries: csr_array | None  # The bins of the sparse features.


@dataclass(frozen=True)
class Binner:
    """The trees' features are the dense cuts, then the `lookups`, and then the sparse cuts."""

    cuts: Cuts
    groupings: Groupings
    lookups: np.ndarray  # For each: its grouping, whether that is a pair, and its statistic.
    table: np.ndarray  # Levels x folds x statistics of bins. The last fold is for new rows.

    @staticmethod
    def load(result: Result) -> Binner:
        """Read what `files` gave. Kernels are compiled for arrays that can be written to."""
        saved = {name: np.array(value, np.int64) for name, value in result["binning"].items()}
        columns, starts = map(np.array, result["cuts"].T)
        cuts = Cuts(
            columns[:-1], int(saved["dense"]), np.array(result["edges"]), starts, saved["ticks"]
        )
        groupings = Groupings(saved["members"].reshape(-1, 2), saved["firsts"], result["pair_keys"])
        table = np.array(result["level_bins"])[:, None]
        return Binner(cuts, groupings, saved["lookups"].reshape(-1, 3), table)

    def files(self) -> dict[str, object]:
        """Give the files of the result."""
        cuts, groupings = self.cuts, self.groupings
        small = {"ticks": cuts.ticks, "members": groupings.members, "firsts": groupings.firsts}
        small |= {"dense": np.array(cuts.dense), "lookups": self.lookups}
        return {
            "binning": {name: value.tolist() for name, value in small.items()},
            "cuts": np.column_stack([np.append(cuts.columns, -1), cuts.starts]),
            "edges": cuts.edges,
            "pair_keys": groupings.keys,
            "level_bins": np.ascontiguousarray(self.table[:, -1]),
        }

    @property
    def dense(self) -> int:
        """The number of features that every row has a byte for."""
        return self.cuts.dense + len(self.lookups)

    @cached_property
    def absent_bins(self) -> np.ndarray:
        """For each feature, the bin of a row without an entry, or 0 if it is dense."""
        return np.append(np.zeros(self.dense, np.uint8), self.cuts.absent_bins)

    def of_cuts(self, values: np.ndarray, for_lookups: np.ndarray) -> np.ndarray:
        """Put a value for each cut, and one for each lookup, in the order of the features."""
        return np.concatenate([values[: self.cuts.dense], for_lookups, values[self.cuts.dense :]])

    def sources(self, encoder: Encoder) -> np.ndarray:
        """Give features x 2 of the user's columns, as `Encoder.sources` numbers them.

        Only the feature of a pair has two that differ.
        """
        sources, sizes, numbers = encoder.sources()[1], encoder.texts.sizes, len(encoder.means)
        of_cuts = sources[self.cuts.columns + sizes.sum() * (self.cuts.columns >= numbers)]
        firsts = (numbers + np.cumsum(sizes) - sizes).clip(max=len(sources) - 1)
        members = self.groupings.members[self.lookups[:, 0]]
        members = np.where(members < 0, members[:, :1], members)
        return self.of_cuts(
            np.column_stack([of_cuts] * 2), np.append(sources[firsts], of_cuts)[members]
        )

    def coded(self, features: Features) -> Coded:
        """Bin the numbers, and find the levels."""
        bins, entries = self.cuts.bins(features)
        return Coded(bins, self.groupings.levels(features.categories, bins), entries)

    def fill(self, coded: Coded, folds: np.ndarray, by_row: np.ndarray) -> None:
        """Write rows' dense bins. Each has two `folds`: for single columns, and for pairs."""
        by_row[:, : self.cuts.dense] = coded.bins
        if len(self.lookups):
            look_up(coded.levels, folds, self.lookups, self.table, self.cuts.dense, by_row)

    def binned(self, features: Features) -> Binned:
        """Bin new rows."""
        coded, rows = self.coded(features), len(features)
        by_row, by_column = coded.bins, np.empty((self.dense, rows), np.uint8)
        if len(self.lookups):
            by_row = np.empty((rows, self.dense), np.uint8)
            self.fill(coded, np.full((rows, 2), self.table.shape[1] - 1, np.uint8), by_row)
        transpose(by_row, by_column, 0, rows)
        starts, numbers, bins = _NO_ENTRIES
        if (entries := coded.entries) is not None:
            starts, bins = entries.indptr.astype(np.int64), entries.data
            numbers = (entries.indices + self.dense).astype(np.int32)
        return Binned(by_row, by_column, starts, numbers, bins, self.absent_bins)
