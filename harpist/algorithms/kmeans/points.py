"""This worker's rows as the kernels take them: dense ones centred, and none with a gap."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array, vstack

from harpist import Coded, Corpus, Dense, Frame, Job, Outputs, Sparse, UserError
from harpist.kernels.statistics import ColumnSummary
from harpist.kernels.threads import ThreadPool
from harpist.learn.numeric import NumericTable
from harpist.spill import SpillStore, Stored
from harpist.text import per_document, tf_idf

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
    scales: np.ndarray | None = None  # What each column was divided by, if they were.
    categories: Mapping[str, Coded] = MappingProxyType({})  # Columns that describe the clusters.
    files: Outputs = MappingProxyType({})  # What a model needs to read new rows.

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


def of_table(
    job: Job, table: NumericTable, store: SpillStore, kind: type, scale: bool | None
) -> Points:
    """Read a table, with dense rows as floats of this `kind`. `scale` is the option."""
    staging, staged, frames, codes, summary = store.staging(), [], [], [], ColumnSummary.empty()
    pool = ThreadPool(job.threads)

    def narrowed(
        chunk: Dense | Sparse,
    ) -> tuple[Dense | Sparse, ColumnSummary | None, Matrix, np.ndarray | None]:
        values, shift, own = chunk.values, None, None
        if isinstance(values, np.ndarray):  # Only its distance from a row has to fit the type.
            own = ColumnSummary.empty().add(values)
            shift = np.nan_to_num(np.fmin.reduce(values[:64]))
            with np.errstate(over="ignore"):
                values = np.subtract(values, shift, np.empty(values.shape, kind), casting="unsafe")
        return chunk, own, values, shift

    for chunk, own, values, shift in pool.stream(narrowed, chunks := table.chunks(labelled=True)):
        summary = summary.add(values) if own is None else summary.merge(own)
        frames.append(chunk.per_row())
        codes.append(np.empty((len(chunk), 0), int) if chunk.codes is None else chunk.codes)
        staged.append((staging.keep(values), shift))
    summary, columns = job.allreduce(summary, ColumnSummary.merge), chunks.columns
    files, scales = table.fit(summary), _scales(job, table, scale)
    facts = _facts(summary, columns, scales)
    means, has_gaps = facts[0], summary.statistics(len(columns))["missing"].any()

    def centred(piece: tuple[Stored[Matrix], np.ndarray | None]) -> Matrix:
        stored, shift = piece
        values: Any = stored.get()
        if shift is None:
            values.data = np.where(np.isnan(values.data), means[values.indices], values.data)
            values.data /= 1 if scales is None else scales[values.indices]
        else:
            with np.errstate(all="ignore"):
                values += (shift - means).astype(kind)
                values = values if scales is None else (values / scales).astype(kind)
            values = np.nan_to_num(values, copy=False) if has_gaps else values
        return values

    pieces = [*map(store.keep, pool.stream(centred, (staged.pop(0) for _ in frames)))]
    mine = (pieces[0].get()[:0].copy(), frames[0][:0], codes[0][:0].copy()) if pieces else None
    no_rows, no_ids, no_codes = next(filter(None, job.allgather(mine)))
    row_ids = [np.asarray(frame.order) for frame in frames]
    kept, categories = table.texts(np.concatenate([no_codes, *codes]))
    ids = per_document(Frame.concatenate([no_ids, *frames]), **kept)
    return Points(pieces, row_ids, ids, no_rows, columns, *facts, scales, categories, files)


def _scales(job: Job, table: NumericTable, scale: bool | None) -> np.ndarray | None:
    """Give what to divide each column by: if the user asks, or if units would decide."""
    if scale is None and (dominant := table.dominant()):
        job.note(
            f"Scaled each column by its standard deviation, as the units of {dominant!r} would "
            "otherwise decide the clusters. --no-scale leaves them as they are."
        )
        scale = True
    return table.scales() if scale else None


def _facts(
    summary: ColumnSummary, columns: Sequence[str], scales: np.ndarray | None = None
) -> tuple[np.ndarray, int, float, float]:
    """Return the means, the rows, and after scaling the squares and the reach."""
    found, units = summary.statistics(len(columns)), 1 if scales is None else scales
    if len(bad := np.flatnonzero(~np.isfinite(found["sum_squares"]))):
        raise UserError(f"column {columns[bad[0]]!r} holds infinity or a number past 1e150")
    reach = float(np.nan_to_num((found["maximum"] - found["minimum"]) / units).max())
    if not 1e-12 < np.min(units) <= np.max(units) < 1e15:  # They were floats before scaling.
        reach = np.inf
    squares = float((found["sum_squares_centered"] / units**2).sum())
    return np.nan_to_num(found["mean"]), summary.rows, squares, reach


def stacked(parts: Sequence[Matrix]) -> Matrix:
    """Put dense or sparse matrices one below the other."""
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else vstack(parts, "csr")


def as_array(rows: Matrix) -> np.ndarray:
    """Make the rows dense, as doubles."""
    return np.array(rows if isinstance(rows, np.ndarray) else rows.toarray(), np.float64)
