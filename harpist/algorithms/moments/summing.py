"""Sums each worker's columns, if they fit in memory, and makes the table of statistics."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from harpist import Chunks, Dense, Frame, Job, Outputs, Sparse, Table
from harpist.algorithms.moments.preview import ROWS, Sample, preview_of
from harpist.algorithms.moments.texts import TextColumns
from harpist.kernels import kernel
from harpist.kernels.statistics import ColumnSummary
from harpist.learn.quantiles import QuantileFinder

_QUANTILE_ROWS = 40_000  # With a sample of so many, about 6% of the cells may be quartiles.
_UNCHECKED_COLUMNS = 1 << 20  # A wider table is summed only after the check of memory.
# For each column: a summary, and the master's row of the result with its name.
_SUMMARY_BYTES, _RESULT_BYTES = 80, 198

_Keeper = Callable[[np.ndarray], None]  # It sees each chunk's values once.


def summarise(
    job: Job,
    table: Chunks[Dense | Sparse],
    texts: TextColumns,
    quantiles: list[float],
    backend: str,
) -> Outputs | None:
    """Return the statistics of all columns on the master, and None on the other workers."""
    cells = QuantileFinder() if quantiles else None
    sample = Sample(job, _QUANTILE_ROWS if quantiles else ROWS)
    keepers = [sample.add, *([cells.keep] if cells else [])]
    total, nonzero = _merged_summary(job, table, texts, keepers, backend)
    columns, found = table.columns, {}
    if total is not None:
        rows, found = total.rows, total.statistics(len(columns)) | {"nonzero": nonzero}
    del total  # The columns' names take its memory.
    sampled = sample.gathered(len(columns))
    if cells:
        needed = {name: found.get(name) for name in ("count", "minimum", "maximum")}
        helps = sampled is not None and len(sampled) < rows and sampled.shape[1] == len(columns)
        values = cells.find(
            job, quantiles, **job.broadcast(needed), sample=sampled if helps else None
        )
        found |= quantile_columns(quantiles, values)
    if sampled is None:
        return None
    moments = Frame({"column": columns[:], **found})
    return {"moments": moments, "preview": preview_of(sampled), "rows": rows}


def quantile_columns(shares: list[float], values: np.ndarray) -> dict[str, np.ndarray]:
    """Name the columns of a matrix of quantiles."""
    return {f"q{share:.15g}": column for share, column in zip(shares, values.T, strict=True)}


def _merged_summary(
    job: Job,
    table: Chunks[Dense | Sparse],
    texts: TextColumns,
    keepers: Sequence[_Keeper],
    backend: str,
) -> tuple[ColumnSummary | None, np.ndarray]:
    """Merge all workers' summaries on the master. Only a pass tells a sparse table's width."""
    summaries = Table(combiner=ColumnSummary.merge)
    summaries[0], nonzero = _own_summary(table, texts, keepers, backend, _UNCHECKED_COLUMNS)
    width = len(table.columns)
    job.require_memory(
        width * _column_bytes(job),
        f"a table of {width:,} columns",
        "Choose some with --columns, use fewer workers, or number the columns without gaps.",
    )
    if width > _UNCHECKED_COLUMNS and not texts.has_columns:
        summaries[0], nonzero = _own_summary(table, texts, (), backend, math.inf)
    total = job.reduce(summaries)
    return None if total is None else total[0], job.reduce(
        np.pad(nonzero, (0, width - len(nonzero)))
    )


def _own_summary(
    table: Chunks[Dense | Sparse],
    texts: TextColumns,
    keepers: Sequence[_Keeper],
    backend: str,
    most: float,
) -> tuple[ColumnSummary, np.ndarray]:
    """Summarise this worker's chunks, but not those of more than `most` columns, and keep all."""
    if backend == "daal":
        from harpist.algorithms.moments import daal
    add, summary = daal.add if backend == "daal" else ColumnSummary.add, ColumnSummary.empty()
    nonzero = np.zeros(0, np.int64)
    for chunk in table.unnumbered():
        values = chunk.values
        texts.add(len(chunk))
        for keep in keepers:
            keep(values)
        if values.shape[1] > most and not texts.has_columns:
            continue
        summary = add(summary, values)
        if values.shape[1] > len(nonzero):
            nonzero = np.pad(nonzero, (0, values.shape[1] - len(nonzero)))
        if isinstance(values, np.ndarray):
            _count_nonzero(values, nonzero)
        else:
            np.add.at(nonzero, values.indices[abs(values.data) > 0], 1)
    return summary, nonzero


@kernel
def _count_nonzero(values: np.ndarray, counts: np.ndarray) -> None:
    """Add each column's cells that are neither zero nor missing to its count."""
    for row in range(len(values)):
        for column in range(values.shape[1]):
            counts[column] += abs(values[row, column]) > 0


def _column_bytes(job: Job) -> int:
    """Estimate this worker's peak memory for each column."""
    if job.rank:
        return _SUMMARY_BYTES
    return max(_RESULT_BYTES, _SUMMARY_BYTES * (job.size + 1))
