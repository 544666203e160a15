"""Opens an input as a table: decides its dialect and columns once, for all workers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from harpist.errors import UserError, counted, listing
from harpist.io.data.columns import Selection
from harpist.io.data.rows import Dense, Sparse
from harpist.io.formats.tables import choice
from harpist.io.formats.tables.base import TableFile
from harpist.io.formats.tables.table_input import TableInput
from harpist.io.options import DialectOptions, TableOptions
from harpist.io.storage.file import File
from harpist.runtime.inputs.keeping import dataset_of, kept
from harpist.runtime.inputs.probing import probe_files
from harpist.runtime.inputs.scan import Scan
from harpist.runtime.inputs.table_chunks import DenseChunks, SparseChunks, TableChunks
from harpist.runtime.job.job import Job

Options = TypeVar("Options", bound=DialectOptions)


def open_table(
    job: Job, files: list[File], options: TableOptions, kinds: set[type], dtype: str = "float64"
) -> TableChunks:
    """Open a table's numeric columns, as chunks of one of the `kinds`, `Dense` and `Sparse`."""
    table = announce(job, probe_table(job, files, options))
    if table.is_sparse:
        return SparseChunks(job, table, options, Sparse if Sparse in kinds else Dense, dtype)
    selection = replace(_numeric_columns(job, table, options), dtype=dtype)
    others = {*selection.numbers}
    dates = {name for file in table.files for name in file.dates}
    texts = [
        c for c in table.choose(options).numbers if c not in others and table.names[c] not in dates
    ]
    return DenseChunks(job, table, selection, Dense if Dense in kinds else Sparse, skipped=texts)


def probe_table(
    job: Job,
    files: list[File],
    options: Options,
    probe: Callable[[File, Options, TableFile | None], TableFile | None] = choice.probe,  # type: ignore[assignment]
) -> TableInput:
    """Find out what each file holds, and match their columns."""
    dataset, way = dataset_of(files), (probe.__module__, repr(options))

    def probed() -> TableInput:
        found = probe_files(job, files, lambda file, first: probe(file, options, first))
        return TableInput(found, options.missing, kept_as=(dataset, way))

    return kept(job, dataset, way, probed)


def announce(job: Job, table: TableInput) -> TableInput:
    """Tell the user how the table is read, with any warnings, and return it."""
    job.note(f"Reading {counted(len(table.files), 'file')}: {table.description}.")
    for warning in [file.warning for file in table.files if file.warning][:3]:
        job.note(warning)
    return table


def text_columns(job: Job, table: TableInput, among: Sequence[int]) -> list[int]:
    """Find the columns, `among` some, that hold categories: mostly text, or TRUE and FALSE."""
    texts = set(_without_numbers(job, table, among))
    booleans = {name for file in table.files for name in file.booleans}
    return [column for column in among if column in texts or table.names[column] in booleans]


def _without_numbers(job: Job, table: TableInput, among: Sequence[int]) -> list[int]:
    """Find the columns, `among` some, in which most of the sampled cells are not numbers."""
    numbers, texts = table.type_counts()
    if blank := [column for column in among if not numbers[column] + texts[column]]:
        dataset, way = table.kept_as
        count = partial(_count_types, job, table, blank)
        numbers[blank], texts[blank] = kept(job, dataset, (way, *blank), count)
    return [column for column in among if texts[column] > numbers[column]]


def _numeric_columns(job: Job, table: TableInput, options: TableOptions) -> Selection:
    """Select the columns that the user named, or else all that are not text."""
    chosen = table.choose(options)
    if not options.columns:
        texts = dict.fromkeys(_without_numbers(job, table, chosen.numbers))
        skipped = [table.names[column] for column in texts]
        chosen = replace(chosen, numbers=[c for c in chosen.numbers if c not in texts])
        dates = {name for file in table.files for name in file.dates}
        kinds = {
            "text": [name for name in skipped if name not in dates],
            "date": [name for name in skipped if name in dates],
        }
        if skipped and not chosen.numbers:
            nouns = zip(("text", "dates"), kinds.values(), strict=True)
            held = [f"{noun} in {listing(names)}" for noun, names in nouns if names]
            raise UserError(
                f"{table.files[0].file.path} has no numeric column, only {' and '.join(held)}. "
                f"It was read as: {table.description}. "
                "If that is wrong, set --separator or --decimal."
            )
        for kind, names in kinds.items():
            if names:
                job.note(f"Skipped {counted(len(names), f'{kind} column')}: {listing(names, 100)}.")
    if not chosen.numbers:
        raise UserError("no column is left to read")
    return chosen


def _count_types(job: Job, table: TableInput, columns: list[int]) -> np.ndarray:
    """Count the numbers and the texts in some columns, by a pass over the whole input."""
    counts = np.zeros((2, len(columns)), np.int64)
    scan = Scan(job, table.parts(Selection(columns, counts_types=True)))
    for block in scan:
        counts += (block.rows.values > 0).sum(axis=0), (block.rows.values < 0).sum(axis=0)
    return job.allreduce(counts)
