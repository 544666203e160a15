"""Sums each worker's columns, if they fit in memory, and makes the table of statistics."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from harpist import Frame, Job, Outputs, Sparse, Table
from harpist.algorithms.moments import column_sums
from harpist.algorithms.moments.group_sums import COUNT, FIELDS, LOW, NONZERO
from harpist.algorithms.moments.preview import ROWS, Sample, preview_of
from harpist.algorithms.moments.texts import TextColumns
from harpist.kernels.statistics import ColumnSummary

_QUANTILE_ROWS = 40_000  # With a sample of so many, about 6% of the cells may be quartiles.
_NARROW = 2000  # With more columns, a chunk has too few rows to be summed a column at a time.
_UNCHECKED_COLUMNS = 1 << 20  # A wider table is summed only after the check of memory.
# For each column: a summary, and the master's row of the result with its name.
_SUMMARY_BYTES, _RESULT_BYTES = 80, 198

_Keeper = Callable[[np.ndarray], None]  # It sees each chunk's values once.


def summarise(job: Job, texts: TextColumns, quantiles: list[float], backend: str) -> Outputs | None:
    """Return the statistics of all columns on the master, and None on the other workers."""
    cells = None
    if quantiles:
        from harpist.learn.quantiles import QuantileFinder

        cells = QuantileFinder()
    sample = Sample(job, _QUANTILE_ROWS if quantiles else ROWS)
    keepers = [sample.add, *([cells.keep] if cells else [])]
    total, nonzero = _merged_summary(job, texts, keepers, backend)
    columns, found = texts.table.columns, {}
    if total is not None:
        rows, found = total.rows, total.statistics(len(columns)) | {"nonzero": nonzero}
    del total  # The columns' names take its memory.
    if texts.names:
        texts.settle_marks(job, job.broadcast(found.get("missing")))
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
    preview = preview_of(sampled)
    _note_stand_ins(job, columns, preview["columns"])
    return {"moments": moments, "preview": preview, "rows": rows}


def _note_stand_ins(job: Job, columns: Sequence[str], described: list[Any]) -> None:
    """Name the first number that may stand for a missing value, and the columns that have it."""
    found = {columns[n]: c["stand_in"][0] for n, c in enumerate(described) if c and c["stand_in"]}
    if found:
        from harpist.text import quoted

        first = next(iter(found.values()))
        names = [quoted(name) for name, value in found.items() if value == first]
        job.note(
            f"{first:.15g} is repeated, and lies apart from the other numbers of "
            f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}. It counts as a number. "
            f"If it means missing, pass --missing={first:.15g}."
        )


def quantile_columns(shares: list[float], values: np.ndarray) -> dict[str, np.ndarray]:
    """Name the columns of a matrix of quantiles."""
    return {f"q{share:.15g}": column for share, column in zip(shares, values.T, strict=True)}


def _merged_summary(
    job: Job,
    texts: TextColumns,
    keepers: Sequence[_Keeper],
    backend: str,
) -> tuple[ColumnSummary | None, np.ndarray]:
    """Merge all workers' summaries on the master. Only a pass tells a sparse table's width."""
    summaries = Table(combiner=ColumnSummary.merge)
    summaries[0], nonzero = _own_summary(texts, keepers, backend, _UNCHECKED_COLUMNS)
    width = len(texts.table.columns)
    job.require_memory(
        width * _column_bytes(job),
        f"a table of {width:,} columns",
        "Choose some with --columns, use fewer workers, or number the columns without gaps.",
    )
    if width > _UNCHECKED_COLUMNS and not texts.names:
        summaries[0], nonzero = _own_summary(texts, (), backend, math.inf)
    total = job.reduce(summaries)
    return None if total is None else total[0], job.reduce(
        np.pad(nonzero, (0, width - len(nonzero)))
    )


def _own_summary(
    texts: TextColumns,
    keepers: Sequence[_Keeper],
    backend: str,
    most: float,
) -> tuple[ColumnSummary, np.ndarray]:
    """Summarise this worker's chunks, but not those of more than `most` columns, and keep all."""
    if backend == "daal":
        from harpist.algorithms.moments import daal
    add, summary = daal.add if backend == "daal" else ColumnSummary.add, ColumnSummary.empty()
    nonzero, rows, narrow = np.zeros(0, np.int64), 0, np.zeros((len(FIELDS), 0))
    for chunk in texts.table.in_place():
        values, width, is_sparse = chunk.values, chunk.values.shape[1], isinstance(chunk, Sparse)
        texts.add(len(chunk))
        for keep in keepers:
            keep(values)
        if width > most and not texts.names:
            continue
        if width <= _NARROW and backend == "numba" and not is_sparse:
            narrow = narrow if rows else np.zeros((len(FIELDS), width))
            column_sums.add(values, narrow)
            rows += len(chunk)
            continue
        summary = add(summary, values if is_sparse else np.asarray(values))
        if width > len(nonzero):
            nonzero = np.pad(nonzero, (0, width - len(nonzero)))
        if is_sparse:
            np.add.at(nonzero, values.indices[abs(values.data) > 0], 1)
        else:
            nonzero += (np.abs(values) > 0).sum(axis=0)
    if rows:
        summary = ColumnSummary.from_sums(rows, narrow[COUNT], narrow[LOW:])
        nonzero = narrow[NONZERO].astype(np.int64)
    return summary, nonzero


def _column_bytes(job: Job) -> int:
    """Estimate this worker's peak memory for each column."""
    if job.rank:
        return _SUMMARY_BYTES
    return max(_RESULT_BYTES, _SUMMARY_BYTES * (job.size + 1))
