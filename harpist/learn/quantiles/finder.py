"""Exact quantiles in bounded memory.

A series is one column's cells in one group. The parsed cells are kept, mostly on disk. Histograms
narrow the range in which each wanted rank lies, until the cells in those ranges can be sorted.
Brackets from a sample may first leave out most cells; what they lead to is checked.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from numba import int64, uint64

from harpist.kernels import helper, kernel
from harpist.kernels.grouping import grouped
from harpist.kernels.threads import ThreadPool
from harpist.learn.narrowing import narrowed
from harpist.learn.quantiles.brackets import Sieve, brackets_of
from harpist.runtime.job.job import Job
from harpist.spill import SpillStore, Stored, read_ahead

if TYPE_CHECKING:
    from scipy.sparse import csr_array

HELD_BYTES, COUNTERS, SORTED_CELLS = 1 << 25, 1 << 21, 1 << 20  # For each worker.
_MOST_BITS, _FEWEST_BITS, _WORTHWHILE_BITS = 16, 2, 4  # Of a histogram's number of bins.
_MOST_HISTOGRAMS = 4  # Each thread that counts has its own.
_LARGE_PIECE = 1 << 16  # Cells. It waits as float32 if that holds it exactly.
_SIGN = np.uint64(1 << 63)

Piece = tuple[np.ndarray, np.ndarray]  # Rows of values or their bits, and each row's first series.
Outcome = TypeVar("Outcome")


class _Ranges(NamedTuple):
    """For each series and wanted rank, the keys between which that rank's cell lies.

    A series' ranks ascend, so its ranges do too, and any two are the same or apart.
    """

    lows: np.ndarray
    highs: np.ndarray
    ranks: np.ndarray  # Counted from the lowest cell in the range.
    sizes: np.ndarray  # The cells in the range.

    def open_sizes(self) -> np.ndarray:
        """How many cells each series has in ranges that are wider than one key."""
        is_new = np.diff(self.lows, prepend=self.lows[:, :1] - np.uint64(1)) != 0
        return (self.sizes * (is_new & (self.lows < self.highs))).sum(axis=1)


class QuantileFinder:
    """Keeps this worker's numbers, mostly on disk, and finds the quantiles of all workers'.

    `keep` each chunk while adding it to a `ColumnSummary`, and then call `find`. A series is a
    column or, if rows have groups, one column of one group.
    """

    def __init__(self) -> None:
        self._store, self._is_sparse = SpillStore(HELD_BYTES), False
        self._pieces: list[Stored[Piece]] = []
        self._renumbering: np.ndarray | None = None

    def keep(self, values: np.ndarray | csr_array, groups: np.ndarray | None = None) -> None:
        """Keep a chunk.

        Args:
            values: Dense or sparse rows. NaN is a missing cell.
            groups: Each dense row's group, as this worker numbers them. See `renumber`.
        """
        if hasattr(values, "indices"):
            sparse: csr_array = values
            values, groups, self._is_sparse = sparse.data[:, None], sparse.indices, True
        rows = np.ascontiguousarray(values, np.float64)
        narrow = narrowed(rows, rows.shape[1]) if rows.size > _LARGE_PIECE else None
        firsts = np.zeros(0, np.int64) if groups is None else groups.astype(np.int64)
        self._pieces.append(self._store.keep((rows if narrow is None else narrow, firsts)))

    def renumber(self, firsts: np.ndarray) -> None:
        """Give this worker's groups the numbers that all workers share, before `find`.

        Args:
            firsts: For each group, the series of its first column. The other columns follow it.
        """
        self._renumbering = firsts

    def find(
        self,
        job: Job,
        shares: Sequence[float],
        count: np.ndarray,
        minimum: np.ndarray,
        maximum: np.ndarray,
        sample: np.ndarray | None = None,
    ) -> np.ndarray:
        """Find the quantiles, interpolated as NumPy's are by default.

        Args:
            job: Every worker calls this, with the same values but for `sample`.
            shares: The quantiles to find, from 0 to 1.
            count: Each series' number of cells that are not missing, on all workers together.
            minimum: Each series' least value.
            maximum: Its greatest.
            sample: On the master, some 40,000 random rows of a larger table without groups. They
                only make the search shorter.

        Returns:
            An array of series x shares, on every worker. A series without values has NaN.
        """
        places = np.maximum(count - 1, 0)[:, None] * np.array(shares)
        ranks = np.hstack([np.floor(places), np.ceil(places)]).astype(np.int64)
        job.require_memory(120 * ranks.size, f"{places.size:,} quantiles", "Ask for fewer.")
        stored, is_zero = count, np.zeros(ranks.shape, bool)
        if job.allreduce(int(self._is_sparse)):  # The zeros that are not stored are ranked here.
            negative, stored = (n[:, None] for n in job.allreduce(self._signs(len(count))))
            zeros = count[:, None] - stored
            is_zero = (negative <= ranks) & (ranks < negative + zeros)
            ranks = np.where(ranks < negative, ranks, np.maximum(ranks - zeros, negative))
            ranks = ranks.clip(0, np.maximum(stored - 1, 0))
        values = None
        brackets = job.broadcast(None if sample is None else brackets_of(sample, shares))
        if brackets is not None and stored is count:
            values = self._within(job, brackets, ranks, count, minimum, maximum)
        if values is None:
            values = self._at(job, ranks, stored, minimum, maximum)
        low, high = np.hsplit(np.where(is_zero, 0.0, values), 2)
        with np.errstate(invalid="ignore"):
            part = places - np.floor(places)
            found = np.where(
                part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part)
            )
            found = np.where(low == high, low, np.where(np.isinf(high - low), low + high, found))
        found[count == 0] = np.nan
        return found

    def _at(
        self, job: Job, ranks: np.ndarray, count: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> np.ndarray:
        """Find the value at each of a series' ranks."""
        order = np.argsort(ranks, axis=1)
        keys = self._select(job, np.take_along_axis(ranks, order, 1), count, low, high)
        keys = np.take_along_axis(keys, np.argsort(order, axis=1), 1)
        return np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)

    def _within(
        self,
        job: Job,
        brackets: np.ndarray,
        ranks: np.ndarray,
        count: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
    ) -> np.ndarray | None:
        """Do that among the cells inside the brackets, or return None if any bracket misses."""
        inner, sieve, lows = QuantileFinder(), Sieve(brackets), brackets[0]
        totals = [np.zeros(shape, np.int64) for shape in ((4, *lows.shape), lows.shape, len(count))]

        def sifted(bits: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, ...]:
            kept, columns, counts = sieve(bits.view(np.float64))
            lower = [np.bincount(columns[kept <= each[columns]], None, len(count)) for each in lows]
            return kept, columns, counts, np.array(lower), np.bincount(columns, None, len(count))

        for kept, columns, *counts in self._each(job, sifted):
            inner.keep(kept[:, None], columns)
            totals = [*map(np.add, totals, counts)]
        # `lower` counts the cells that other brackets kept at or below each one's low end.
        everyones, lower, sizes = job.allreduce(tuple(totals))
        below, to_low, under, to_high, lower, lows, highs = (
            np.tile(each.T, 2) for each in (*everyones, lower, *brackets)
        )
        if not ((count[:, None] == 0) | ((below <= ranks) & (ranks < to_high))).all():
            return None
        inner_ranks = (ranks - to_low + lower).clip(0, np.maximum(sizes - 1, 0)[:, None])
        values = inner._at(job, inner_ranks, sizes, low, high)
        return np.where(ranks < to_low, lows, np.where(ranks < under, values, highs))

    def _signs(self, series: int) -> tuple[np.ndarray, np.ndarray]:
        """Count each series' stored cells below zero, and all that are not missing."""
        negative, stored = np.zeros((2, series), np.int64)
        for bits, firsts in self._read():
            values = bits.view(np.float64)[:, 0]
            np.add.at(negative, firsts[values < 0], 1)
            np.add.at(stored, firsts[values == values], 1)
        return negative, stored

    def _read(self, pieces: slice = slice(None)) -> Iterator[Piece]:
        """Make a pass over the kept pieces, or over some."""
        for values, firsts in read_ahead(self._pieces[pieces]):
            bits = values.astype(np.float64, copy=False).view(np.uint64)
            firsts = firsts if len(firsts) else np.zeros(len(bits), np.int64)
            yield bits, firsts if self._renumbering is None else self._renumbering[firsts]

    def _each(self, job: Job, work: Callable[..., Outcome]) -> Iterator[Outcome]:
        """Fetch each piece and work on it, on all threads."""
        return ThreadPool(job.threads).stream(
            lambda n: work(*next(self._read(slice(n, n + 1)))), range(len(self._pieces))
        )

    def _select(
        self, job: Job, ranks: np.ndarray, count: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> np.ndarray:
        """Find the key of the cell at each of a series' ascending ranks."""
        count = count.reshape(-1, 1)
        bounds = np.where(low == 0, -0.0, low), np.where(high == 0, 0.0, high)
        lows, highs = (np.where(count > 0, _keys(bound)[:, None], _SIGN) for bound in bounds)
        wide = (np.repeat(column, ranks.shape[1], 1) for column in (lows, highs, count))
        ranges = _Ranges(next(wide), next(wide), ranks.copy(), next(wide))
        bits = int(np.clip(np.log2(COUNTERS / ranks.size), _FEWEST_BITS, _MOST_BITS))
        while True:
            sizes = ranges.open_sizes()
            is_worthwhile = sizes.sum() > SORTED_CELLS * job.size and bits >= _WORTHWHILE_BITS
            if sizes.max() <= SORTED_CELLS and not is_worthwhile:
                return self._sorted_out(job, ranges, sizes)
            self._narrow(job, ranges, bits)

    def _narrow(self, job: Job, ranges: _Ranges, bits: int) -> None:
        """Count the cells of each range in bins, and shrink it to the bin that has its rank."""
        lows, highs, ranks, sizes = ranges
        shifts = (np.frexp((highs - lows).astype(float))[1] - bits).clip(0).astype(np.uint64)
        lanes = min(job.threads, _MOST_HISTOGRAMS)

        def counted(lane: int) -> np.ndarray:
            counts = np.zeros((*lows.shape, 1 << bits), np.int64)
            for piece in self._read(slice(lane, None, lanes)):
                _count(*piece, lows, highs, shifts, counts)
            return counts

        counts = job.allreduce(reduce(np.add, job.map(counted, range(lanes))))
        for rank in range(1, lows.shape[1]):  # Of equal ranges, only the first was counted.
            is_same = lows[:, rank] == lows[:, rank - 1]
            counts[is_same, rank] = counts[is_same, rank - 1]
        ends = counts.cumsum(axis=2)
        bins = np.where(lows < highs, (ends <= ranks[..., None]).sum(axis=2), 0)
        sizes[:] = np.take_along_axis(counts, bins[..., None], 2)[..., 0]
        ranks -= np.take_along_axis(ends, bins[..., None], 2)[..., 0] - sizes
        lows += bins.astype(np.uint64) << shifts
        highs[:] = lows + np.minimum(highs - lows, (np.uint64(1) << shifts) - np.uint64(1))

    def _sorted_out(self, job: Job, ranges: _Ranges, sizes: np.ndarray) -> np.ndarray:
        """Bring each range's cells to one worker, a batch of series at a time, and sort them."""
        batch_of = (sizes.cumsum() - sizes) // (SORTED_CELLS * job.size)
        batches: list[list[Stored[Piece]]] = [[] for _ in range(batch_of[-1] + 1)]
        width, store = ranges.lows.shape[1], SpillStore(HELD_BYTES)
        for places, keys in self._in_ranges(job, ranges):
            order = np.argsort(numbers := batch_of[places // width], kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
                if len(rows):
                    batches[numbers[rows[0]]].append(store.keep((places[rows], keys[rows])))

        # Each range is known by the place of the first of those that equal it.
        is_new = np.diff(ranges.lows, prepend=ranges.lows[:, :1] - np.uint64(1)).ravel() != 0
        names = np.maximum.accumulate(np.arange(is_new.size) * is_new)
        found, nothing = np.zeros(is_new.size, np.uint64), (names[:0], np.empty(0, np.uint64))
        for batch in batches:
            mine = map(np.concatenate, zip(nothing, *read_ahead(batch), strict=True))
            places, keys = job.regroup_rows(*mine, owner=lambda places: places // width % job.size)
            if len(places):
                order, least = keys.argsort(), places.min()
                keys, edges = grouped(keys[order], places[order] - least, np.ptp(places) + 1)
                places = least + np.arange(len(edges) - 1).repeat(np.diff(edges))
                wanted = np.arange(places[0], names.searchsorted(places[-1], "right"))
                starts = places.searchsorted(names[wanted])
                is_here = places[starts] == names[wanted]
                wanted = wanted[is_here]
                found[wanted] = keys[starts[is_here] + ranges.ranks.ravel()[wanted]]
        found = job.allreduce(found.view(np.int64)).view(np.uint64).reshape(ranges.lows.shape)
        return np.where(ranges.lows < ranges.highs, found, ranges.lows)

    def _in_ranges(self, job: Job, ranges: _Ranges) -> Iterator[Piece]:
        """Yield the places of the open ranges that hold a cell, with its key, in large lots."""

        def collected(bits: np.ndarray, firsts: np.ndarray) -> Piece:
            places, keys = np.empty(bits.size, np.int64), np.empty(bits.size, np.uint64)
            count = _collect(bits, firsts, ranges.lows, ranges.highs, places, keys)
            return places[:count].copy(), keys[:count].copy()

        lot, size = [], 0
        for piece in self._each(job, collected):
            lot.append(piece)
            if (size := size + len(piece[0])) >= SORTED_CELLS:
                yield _joined(lot)
                lot, size = [], 0
        if lot:
            yield _joined(lot)


def _joined(pieces: list[Piece]) -> Piece:
    """Concatenate pairs of arrays."""
    return np.concatenate([p[0] for p in pieces]), np.concatenate([p[1] for p in pieces])


def _keys(values: np.ndarray) -> np.ndarray:
    """Give doubles whole numbers that sort as they do. NaN lies beyond the infinities."""
    bits = values.view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


@helper
def _key(bits: int) -> int:
    """What `_keys` gives for one double's bits."""
    return bits ^ (uint64(int64(bits) >> 63) | _SIGN)


@helper
def _range_of(key: int, series: int, lows: np.ndarray, highs: np.ndarray) -> int:
    """Find the first of a series' ranges that holds a key and is still open, or -1."""
    rank = 0
    for earlier in range(lows.shape[1] - 1):  # No branch here, as none could be predicted.
        rank += highs[series, earlier] < key
    low, high = lows[series, rank], highs[series, rank]
    return rank if (low <= key) & (key <= high) & (low < high) else -1


@kernel
def _count(
    bits: np.ndarray,
    firsts: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    shifts: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add each cell to its bin of the range that holds it."""
    for column in range(bits.shape[1]):  # One column's bins stay in the cache.
        for row in range(len(bits)):
            key, series = _key(bits[row, column]), firsts[row] + column
            rank = _range_of(key, series, lows, highs)
            if rank >= 0:
                counts[series, rank, (key - lows[series, rank]) >> shifts[series, rank]] += 1


@kernel
def _collect(
    bits: np.ndarray,
    firsts: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    places: np.ndarray,
    keys: np.ndarray,
) -> int:
    """List the cells that a range holds, and return their number."""
    count = 0
    for row in range(len(bits)):
        for column in range(bits.shape[1]):
            key, series = _key(bits[row, column]), firsts[row] + column
            rank = _range_of(key, series, lows, highs)
            if rank >= 0:
                places[count], keys[count] = series * lows.shape[1] + rank, key
                count += 1
    return count
