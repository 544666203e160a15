"""A training table as bins, which are the same at any number of workers."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harpist import Job, UserError
from harpist.algorithms.trees.binning.binner import Binner, Coded
from harpist.algorithms.trees.binning.cuts import Cuts
from harpist.algorithms.trees.binning.groupings import Groupings, codes_of
from harpist.algorithms.trees.binning.pairs import FEW_LEVELS, telling_pairs
from harpist.algorithms.trees.binning.statistics import UNIT, Statistics
from harpist.algorithms.trees.binning.targets import Signals, Weigher, shared_sample
from harpist.algorithms.trees.kernels.binning import FOLDS, hash_rows, sum_by_level, transpose
from harpist.algorithms.trees.kernels.layout import QUAD, Binned
from harpist.kernels.memory import padded
from harpist.kernels.threads import ThreadPool
from harpist.learn.examples import Labelled, Source, Split, Survey
from harpist.spill import SpillStore, Stored, read_ahead

_LOT_BYTES = 1 << 21
_MOST_ROWS = 10**9  # More would overflow the halves of a histogram's words.
_PAIRING_ROWS = 50_000
_SUMMING_BYTES = 40  # For each sum, with the copies that become its bin.


class Lot(NamedTuple):
    """Some of this worker's rows."""

    coded: Coded
    targets: np.ndarray
    weights: np.ndarray  # As the user gave them.
    keys: np.ndarray  # Random bits that follow from the row's number, and that no other row has.
    folds: np.ndarray  # Rows x 2: by that number, and by the row's content.
    is_held: np.ndarray


class Rows(NamedTuple):
    """Rows that are ready to be grown on."""

    binned: Binned
    targets: np.ndarray
    weights: np.ndarray  # With the classes' weights. Their mean is about 1.
    keys: np.ndarray
    is_held: np.ndarray


class BinnedTable:
    """Chooses the bins from a sample that all workers share. `read` then takes this one's rows.

    The columns at `unpaired` among the numbers are in no pair.
    """

    def __init__(
        self, job: Job, survey: Survey, source: Source, split: Split, unpaired: list[int]
    ) -> None:
        if survey.rows > _MOST_ROWS:
            raise UserError(f"trees take at most {_MOST_ROWS:,} rows, not {survey.rows:,}")
        self._job, self._source, self._split = job, source, split
        self._pool, self._lots = ThreadPool(job.threads), list[Stored[Lot]]()
        self.sample, is_held = shared_sample(job, survey, source, split)
        self._signals = Signals(survey, self.sample.targets[~is_held, 0])
        cuts = Cuts.fit(self.sample.features, survey.encoder)
        groupings = self._groupings(cuts, is_held, unpaired)
        levels = int(groupings.firsts[-1])
        if known := survey.encoder.texts.categories:
            job.require_memory(
                _SUMMING_BYTES * levels * FOLDS * (self._signals.count + 1),
                f"summing the target for {levels:,} categories and pairs",
                f"Column {max(known, key=lambda name: len(known[name]))!r} has the most. "
                "Leave it out with --exclude, or use fewer workers on each machine.",
            )
        self._statistics = Statistics(groupings, survey.rows, self._signals.count)
        self.binner = Binner(cuts, groupings, self._statistics.features, np.empty(0))
        self.sizes = self.binner.of_cuts(cuts.sizes, self._statistics.sizes)
        self.weigher = Weigher(survey, self.sample)
        self._ends = [(0, 0)]  # The rows and the sparse entries up to the end of each lot.

    @property
    def has_held_rows(self) -> bool:
        """Whether any row that was read is held out."""
        return bool(self.weigher.totals[1].any())

    def read(self, store: SpillStore, is_balanced: bool) -> None:
        """Bin the numbers of all rows whose weight is not 0, and find their levels."""
        source = self._source
        for lot in self._pool.stream(self._lot, source.lots(source.lot_sizes(_LOT_BYTES))):
            self._lots.append(store.keep(lot))
            self.weigher.add(lot.targets, lot.weights, lot.is_held)
            (rows, entries), more = self._ends[-1], lot.coded.entries
            self._ends.append((rows + len(lot.keys), entries + (0 if more is None else more.nnz)))
        self.weigher.settle(self._job, is_balanced)

    def rows(self, store: SpillStore, is_trial: bool) -> Rows:
        """Lay out the rows. A trial's bins owe nothing to the held-out ones.

        Any other call is the last. It frees what was read, and completes the `binner`.
        """
        binner = replace(self.binner, table=self._statistics.table(self._sums(is_trial)))
        (count, entries), has_entries = self._ends[-1], len(binner.cuts.columns) > binner.cuts.dense
        binned = Binned(
            store.zeros((count, padded(binner.dense, QUAD)), np.uint8),
            store.zeros((binner.dense, count), np.uint8),
            store.zeros(((count + 1) * has_entries,), np.int64),
            store.zeros((entries,), np.int32),
            store.zeros((entries,), np.uint8),
            binner.absent_bins,
        )
        kinds = np.float64, np.float32, np.uint32, np.bool_
        rows = Rows(binned, *(store.zeros((count,), kind) for kind in kinds))
        lots = self._lots[::-1]
        if not is_trial:
            self.binner, self._lots = binner, []

        def place(lot_and_ends: tuple[Lot, tuple[int, int]]) -> None:
            self._place(*lot_and_ends, binner, is_trial, rows)

        for _ in self._pool.stream(place, ((lots.pop().get(), end) for end in self._ends[1:])):
            store.release()
        return rows

    def _groupings(self, cuts: Cuts, is_held: np.ndarray, unpaired: list[int]) -> Groupings:
        """Group by every column of categories, and by the pairs that the sample speaks for."""
        features, columns = self.sample.features, cuts.columns[: cuts.dense]
        is_few = (cuts.sizes[: cuts.dense] <= FEW_LEVELS + 1) & ~np.isin(columns, unpaired)
        members = [
            *range(len(features.sizes)),
            *(len(features.sizes) + np.flatnonzero(is_few)).tolist(),
        ]
        if len(members) < 2:
            return Groupings.of(features.sizes, [], np.empty(0))
        bins = cuts.bins(features)[0]
        # A row's copy would seem to predict it.
        distinct = np.unique(_hashes(features.categories, bins)[~is_held], return_index=True)[1]
        rows = np.flatnonzero(~is_held)[distinct[:_PAIRING_ROWS]]
        signals = self._signals.of(self.sample.targets[rows, 0])
        codes = codes_of(features.categories, bins)
        pairs = telling_pairs(self._pool, codes[:, rows], len(features.sizes), members, signals)
        return Groupings.of(features.sizes, pairs, codes)

    def _lot(self, rows: Labelled) -> Lot:
        """Bin some rows."""
        if not rows.weights.all():
            rows = Labelled._make(part[np.flatnonzero(rows.weights)] for part in rows)
        coded = self.binner.coded(rows.features)
        keys = _keys(rows.row_ids, self._job.seed)
        folds = np.empty((len(keys), 2), np.uint8)
        folds[:] = keys[:, None] % FOLDS
        if self.binner.groupings.are_pairs.any():
            folds[:, 1] = _hashes(rows.features.categories, coded.bins) % FOLDS
        is_held = self._split.held(rows.row_ids)
        return Lot(coded, rows.targets[:, 0].copy(), rows.weights, keys, folds, is_held)

    def _sums(self, is_trial: bool) -> np.ndarray:
        """Sum all workers' signals and weights, by level and fold."""
        groupings = self.binner.groupings
        sums = np.zeros((groupings.firsts[-1], FOLDS, self._signals.count + 1), np.int64)
        for lot in read_ahead(self._lots) if len(sums) else ():
            weights = lot.weights * (UNIT / self.weigher.mean) * ~(lot.is_held & is_trial)
            amounts = np.vstack([self._signals.of(lot.targets) * weights, weights])
            amounts = np.ceil(amounts.T).astype(np.int64, order="C")
            sum_by_level(lot.coded.levels, lot.folds, groupings.are_pairs, amounts, sums)
        return self._job.allreduce(sums)

    def _place(
        self, lot: Lot, ends: tuple[int, int], binner: Binner, is_trial: bool, rows: Rows
    ) -> None:
        """Write a lot into the rows, so that it `ends` at a row and an entry."""
        binned, entries = rows.binned, lot.coded.entries
        span = slice(ends[0] - len(lot.keys), ends[0])
        folds = (
            np.where(lot.is_held[:, None], np.uint8(FOLDS), lot.folds) if is_trial else lot.folds
        )
        binner.fill(lot.coded, folds, binned.by_row[span])
        transpose(binned.by_row, binned.by_column, span.start, span.stop)
        if entries is not None:
            first = ends[1] - entries.nnz
            binned.starts[span.start : span.stop + 1] = first + entries.indptr
            binned.features[first : ends[1]] = entries.indices + binner.dense
            binned.bins[first : ends[1]] = entries.data
        rows.targets[span], rows.keys[span] = lot.targets, lot.keys
        rows.weights[span] = self.weigher.of(lot.targets, lot.weights)
        rows.is_held[span] = lot.is_held & is_trial


def _keys(row_ids: np.ndarray, seed: int) -> np.ndarray:
    """Scramble the rows' numbers, by steps that keep them distinct."""
    keys = row_ids.astype(np.uint32) + np.uint32(seed * 0x9E3779B9 % 2**32)
    for factor in (0x21F0AAAD, 0x735A2D97):
        keys = (keys ^ keys >> 15) * np.uint32(factor)
    return keys ^ keys >> 15


def _hashes(categories: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Hash each row's categories and dense bins."""
    hash_rows(np.ascontiguousarray(categories), bins, hashes := np.empty(len(bins), np.int64))
    return hashes
