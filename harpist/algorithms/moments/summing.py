"""Sums each worker's columns, if they fit in memory, and makes the table of statistics."""

import math

from harpist import Chunks, Dense, Frame, Job, Outputs, Sparse, Table
from harpist.kernels.statistics import ColumnSummary

_UNCHECKED_COLUMNS = 1 << 20  # A wider table is summed only after the check of memory.
# For each column: a summary, and the master's row of the result with its name.
_SUMMARY_BYTES, _RESULT_BYTES = 72, 190


def summarise(job: Job, table: Chunks[Dense | Sparse], backend: str) -> Outputs | None:
    """Return the statistics of all columns on the master, and None on the other workers."""
    total = _merged_summary(job, table, backend)
    columns = table.columns
    if total is None:
        return None
    rows, statistics = total.rows, total.statistics(len(columns))
    del total  # The columns' names take its memory.
    return {"moments": Frame({"column": columns[:], **statistics}), "rows": rows}


def _merged_summary(job: Job, table: Chunks[Dense | Sparse], backend: str) -> ColumnSummary | None:
    """Merge all workers' summaries on the master. Only a pass tells a sparse table's width."""
    summaries = Table(combiner=ColumnSummary.merge)
    summaries[0] = _own_summary(table, backend, _UNCHECKED_COLUMNS)
    width = len(table.columns)
    job.require_memory(
        width * _column_bytes(job),
        f"a table of {width:,} columns",
        "Choose some with --columns, use fewer workers, or number the columns without gaps.",
    )
    if width > _UNCHECKED_COLUMNS:
        summaries[0] = _own_summary(table, backend, math.inf)
    total = job.reduce(summaries)
    return None if total is None else total[0]


def _own_summary(table: Chunks[Dense | Sparse], backend: str, most: float) -> ColumnSummary:
    """Summarise this worker's chunks, except those of more than `most` columns."""
    if backend == "daal":
        from harpist.algorithms.moments import daal
    add, summary = daal.add if backend == "daal" else ColumnSummary.add, ColumnSummary.empty()
    for chunk in table.unnumbered():
        if chunk.values.shape[1] <= most:
            summary = add(summary, chunk.values)
    return summary


def _column_bytes(job: Job) -> int:
    """Estimate this worker's peak memory for each column."""
    if job.rank:
        return _SUMMARY_BYTES
    return max(_RESULT_BYTES, _SUMMARY_BYTES * (job.size + 1))
