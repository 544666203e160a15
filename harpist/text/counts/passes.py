"""Passes over a matrix of counts, each thread taking a run of its rows."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array

from harpist.kernels import kernel
from harpist.kernels.words import add_at, at, put
from harpist.tasks import mapped

Outcome = TypeVar("Outcome")

_RUN_ENTRIES = 1 << 18


class _Csr(NamedTuple):
    """The arrays of a CSR matrix."""

    offsets: np.ndarray
    columns: np.ndarray
    counts: np.ndarray


def column_totals(counts: csr_array, width: int, threads: int) -> np.ndarray:
    """Return two rows: each column's sum, and its number of entries."""

    def work(first: int, stop: int) -> np.ndarray:
        totals, entries = np.zeros((width, 2), np.int64), slice(*counts.indptr[[first, stop]])
        _add_up(counts.indices[entries], counts.data[entries], totals)
        return totals

    runs = min(threads, 1 + counts.nnz // max(_RUN_ENTRIES, 4 * width))
    return np.sum(_in_runs(work, counts, threads, runs), axis=0).T


def renumbered(counts: csr_array, places: np.ndarray, width: int, threads: int = 1) -> csr_array:
    """Move each column to its place in a matrix of this width, or drop it if that is -1."""
    old, offsets = _Csr(counts.indptr, counts.indices, counts.data), np.zeros_like(counts.indptr)
    _in_runs(
        lambda first, stop: _count_kept(old, places, first, stop, offsets[1:]), counts, threads
    )
    np.cumsum(offsets, out=offsets)
    new = _Csr(offsets, np.empty(offsets[-1], offsets.dtype), np.empty(offsets[-1], counts.dtype))
    _in_runs(lambda first, stop: _move(old, places, first, stop, new), counts, threads)
    return csr_array(new[::-1], (counts.shape[0], width))


def sort_rows(counts: csr_array, threads: int) -> None:
    """Put each row's entries in the order of their columns, in place."""

    def work(first: int, stop: int) -> None:
        rows, entries = counts[first:stop], slice(*counts.indptr[[first, stop]])
        rows.sort_indices()
        counts.indices[entries], counts.data[entries] = rows.indices, rows.data

    if threads > 1 and not counts.has_sorted_indices:
        _in_runs(work, counts, threads)
        counts.has_sorted_indices = True
    counts.sort_indices()


def _in_runs(
    work: Callable[[int, int], Outcome], counts: csr_array, threads: int, runs: int = 0
) -> list[Outcome]:
    """Call `work` with the first row and the stop of runs that have about equally many entries."""
    runs = runs or 1 + counts.nnz // _RUN_ENTRIES
    cuts = np.searchsorted(counts.indptr, np.arange(1, runs) * counts.nnz // runs).tolist()
    return mapped(lambda rows: work(*rows), [*pairwise([0, *cuts, counts.shape[0]])], threads)


@kernel
def _add_up(columns: np.ndarray, counts: np.ndarray, totals: np.ndarray) -> None:
    """Add each entry to its column's sum and number."""
    for entry, column in enumerate(columns):
        add_at(totals, 2 * column, at(counts, entry))
        add_at(totals, 2 * column + 1, 1)


@kernel
def _count_kept(old: _Csr, places: np.ndarray, first: int, stop: int, sizes: np.ndarray) -> None:
    """Count the entries of some rows whose columns have a place."""
    for row in range(first, stop):
        for entry in range(at(old.offsets, row), at(old.offsets, row + 1)):
            add_at(sizes, row, at(places, at(old.columns, entry)) >= 0)


@kernel
def _move(old: _Csr, places: np.ndarray, first: int, stop: int, new: _Csr) -> None:
    """Copy those entries, with their new columns."""
    entry, written = at(old.offsets, first), at(new.offsets, first)
    while written < at(new.offsets, stop):
        place = at(places, at(old.columns, entry))
        put(new.columns, written, place)
        put(new.counts, written, at(old.counts, entry))
        entry, written = entry + 1, written + (place >= 0)
