"""Opens an input as a table: decides its dialect and columns once, for all workers."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harpist.errors import UserError, counted, listing
from harpist.io.data.columns import name_key
from harpist.io.data.rows import Dense, Sparse
from harpist.io.formats.tables import choice
from harpist.io.formats.tables.base import TableFile
from harpist.io.formats.tables.table_input import TableInput
from harpist.io.options import DialectOptions, TableOptions
from harpist.io.storage.file import File
from harpist.runtime.inputs.keeping import dataset_of, kept
from harpist.runtime.inputs.kinds import Kinds, first_cells
from harpist.runtime.inputs.probing import probe_files
from harpist.runtime.inputs.table_chunks import NOT_NUMERIC, DenseChunks, SparseChunks, TableChunks
from harpist.runtime.job.job import Job

_VECTOR_ROWS = 20  # By which a column of text is seen to hold vectors.


def open_table(
    job: Job, files: list[File], options: TableOptions, kinds: set[type], dtype: str = "float64"
) -> TableChunks:
    """Open a table's numeric columns, as chunks of one of the `kinds`, `Dense` and `Sparse`."""
    table = announce(job, probe_table(job, files, options))
    if table.is_sparse:
        return SparseChunks(job, table, options, Sparse if Sparse in kinds else Dense, dtype)
    selection = replace(table.choose(options), dtype=dtype)
    if not (chosen := selection.numbers):
        raise UserError("no column is left to read")
    found = {} if options.columns else dict(zip(chosen, Kinds(job, table)(chosen), strict=True))
    skipped = {column: kind for column, kind in found.items() if kind in NOT_NUMERIC}
    selection = replace(selection, numbers=[column for column in chosen if column not in skipped])
    for kind in NOT_NUMERIC if selection.numbers else ():
        if names := [table.names[column] for column in skipped if skipped[column] == kind]:
            job.note(f"Skipped {counted(len(names), f'{kind} column')}: {listing(names, 100)}.")
    return DenseChunks(job, table, selection, Dense if Dense in kinds else Sparse, skipped=skipped)


def probe_table(
    job: Job,
    files: list[File],
    options: DialectOptions,
    probe: Callable[..., TableFile | None] = choice.probe,
) -> TableInput:
    """Find out what each file holds, and match their columns."""
    dataset, way = dataset_of(files), (probe.__module__, repr(options))

    def probed() -> TableInput:
        table = TableInput(probe_files(job, files, options, probe), options.missing, (dataset, way))
        if isinstance(options, TableOptions) and not table.is_sparse:
            table.find_vectors(first_cells(table, _may_be_vectors(table, options), _VECTOR_ROWS))
        return table

    return kept(job, dataset, way, probed)


def announce(job: Job, table: TableInput) -> TableInput:
    """Tell the user how the table is read, and return it."""
    if job.parts.first_index is None:
        job.parts.first_index = table.files[0].first_index
    job.note(f"Reading {counted(len(table.files), 'file')}: {table.description}.")
    return table


def _may_be_vectors(table: TableInput, options: TableOptions) -> list[int]:
    """List the columns of strings in which no number was seen, unless --columns leaves them out."""
    typed, unseen = table.declared(), np.flatnonzero(table.type_counts()[0] == 0).tolist()
    named = [name_key(name) for name in options.columns or ()]

    def is_wanted(key: str) -> bool:
        return not named or any(name.startswith(key) or name.isdigit() for name in named)

    return [c for c in unseen if c not in typed and is_wanted(name_key(table.names[c]))]
