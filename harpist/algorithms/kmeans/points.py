"""This worker's rows as the kernels take them: dense ones centred, and none with a gap."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array, vstack

from harpist import Chunks, Corpus, Dense, Frame, Job, Sparse, UserError
from harpist.kernels.statistics import ColumnSummary
from harpist.spill import SpillStore, Stored
from harpist.text import tf_idf

Matrix: TypeAlias = np.ndarray | csr_array

_PIECE_ROWS = 8192


class Points(NamedTuple):
    """The rows in pieces, and what all workers know of the whole table."""

    pieces: list[Stored[Matrix]]
    row_ids: list[np.ndarray]  # Of each piece.
    ids: Frame
    no_rows: Matrix
    columns: Sequence[str]
    means: np.ndarray
    rows: int
    squares: float  # The sum of squared distances from the mean.
    reach: float  # How far from the mean a cell lies at most.

    @property
    def is_dense(self) -> bool:
        """Whether the rows are dense, and so have had the means taken off."""
        return isinstance(self.no_rows, np.ndarray)


def of_texts(job: Job, corpus: Corpus, rarity: np.ndarray) -> Points:
    """Weigh the documents that are not empty."""
    corpus = corpus[corpus.lengths > 0]
    weights, starts = tf_idf(corpus.values, rarity), range(0, len(corpus), _PIECE_ROWS)
    summary = job.allreduce(ColumnSummary.empty().add(weights), ColumnSummary.merge)
    pieces = [SpillStore().keep(weights[n : n + _PIECE_ROWS]) for n in starts]
    row_ids = [corpus.row_ids[n : n + _PIECE_ROWS] for n in starts]
    words = corpus.spellings or corpus.vocabulary
    return Points(pieces, row_ids, corpus.documents, weights[:0], words, *_facts(summary, words))


def of_table(job: Job, table: Chunks[Dense | Sparse], store: SpillStore, kind: type) -> Points:
    """Read a table, with dense rows as floats of this `kind`."""
    staging, staged, frames, summary = store.staging(), [], [], ColumnSummary.empty()
    for chunk in table:
        values, shift = chunk.values, None
        summary = summary.add(values)
        frames.append(chunk.per_row())
        if isinstance(values, np.ndarray):  # Only its distance from a row has to fit the type.
            shift = np.nan_to_num(np.fmin.reduce(values[:64]))
            with np.errstate(over="ignore"):
                values = np.subtract(values, shift, np.empty(values.shape, kind), casting="unsafe")
        staged.append((staging.keep(values), shift))
    summary, columns = job.allreduce(summary, ColumnSummary.merge), table.columns
    facts = _facts(summary, columns)
    means = facts[0]
    gaps = summary.statistics(len(columns))["missing"]
    if gaps.any():
        job.note(
            f"Missing cells: {gaps.sum():,}, the first in column {columns[(gaps > 0).argmax()]!r}. "
            "Each counts as its column's mean."
        )

    pieces = []
    while staged:
        stored, shift = staged.pop(0)
        values = stored.get()
        if shift is None:
            values.data = np.where(np.isnan(values.data), means[values.indices], values.data)
        else:
            with np.errstate(all="ignore"):
                values += (shift - means).astype(kind)
            values = np.nan_to_num(values, copy=False) if gaps.any() else values
        pieces.append(store.keep(values))
    mine = (pieces[0].get()[:0].copy(), frames[0][:0]) if pieces else None
    no_rows, no_ids = next(filter(None, job.allgather(mine)))
    row_ids = [np.asarray(frame.order) for frame in frames]
    ids = Frame.concatenate([no_ids, *frames])
    return Points(pieces, row_ids, ids, no_rows, columns, *facts)


def _facts(summary: ColumnSummary, columns: Sequence[str]) -> tuple[np.ndarray, int, float, float]:
    """Return the means, the rows, the squares and the reach."""
    found = summary.statistics(len(columns))
    if len(bad := np.flatnonzero(~np.isfinite(found["sum_squares"]))):
        raise UserError(f"column {columns[bad[0]]!r} holds infinity or a number past 1e150")
    reach = float(np.nan_to_num(found["maximum"] - found["minimum"]).max())
    squares = float(found["sum_squares_centered"].sum())
    return np.nan_to_num(found["mean"]), summary.rows, squares, reach


def stacked(parts: Sequence[Matrix]) -> Matrix:
    """Put dense or sparse matrices one below the other."""
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else vstack(parts, "csr")


def as_array(rows: Matrix) -> np.ndarray:
    """Make the rows dense, as doubles."""
    return np.array(rows if isinstance(rows, np.ndarray) else rows.toarray(), np.float64)
