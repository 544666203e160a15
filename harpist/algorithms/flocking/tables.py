"""Reads a table whose rows are vectors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harpist import Frame, Job, RawTable, UserError
from harpist.kernels.statistics import ColumnSummary
from harpist.learn.numeric import NumericTable
from harpist.learn.roles import ColumnOptions


class VectorTable(NamedTuple):
    """This worker's rows."""

    documents: Frame  # Their ids and kept columns.
    values: np.ndarray
    files: dict[str, object]  # The encoder's, and the roles.


def read_vectors(job: Job, table: RawTable, options: ColumnOptions) -> VectorTable:
    """Take the columns of numbers as vectors, but for the id and the kept columns."""
    if table.is_sparse:
        raise UserError(f"{table.path} is sparse; save the vectors as .npy, CSV or Parquet")
    id_column = table.id_column or next((n for n in table.columns if n.lower() == "id"), None)
    kept: Sequence[str] = options.keep_columns or ()
    for name in kept:
        table.find(name, "--keep-columns")  # So that an error names the right flag.
    if kept or id_column != table.id_column:
        table = table.reopened(id_column=id_column, exclude=[*(options.exclude or ()), *kept])
    numeric = NumericTable(job, table, replace(options, id_column=id_column))
    for name in {*numeric.roles.kept} - {numeric.roles.id}:
        numeric.roles.change(name, "ignored", "it only labels the rows")

    rows = numeric.chunks(labelled=True).whole()
    values = np.ascontiguousarray(rows.values, np.float64)
    summary = job.allreduce(ColumnSummary.empty().add(values), ColumnSummary.merge)
    files, gaps = numeric.fit(summary), np.isnan(values)
    if not numeric.is_named:  # In an embedding, a gap shows that making it failed.
        firsts = np.concatenate(job.allgather(rows.row_ids[gaps.any(axis=1)][:1]))
        if len(firsts):
            raise UserError(f"row {firsts.min() + 1:,} of the vectors holds NaN or a missing value")
    np.copyto(values, numeric.encoder.means, where=gaps)
    return VectorTable(rows.per_row(**numeric.texts(rows.codes)[0]), values, files)
