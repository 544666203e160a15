"""An earlier job's result as a later one's input: its table that has a row for each row."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from harpist.errors import UserError
from harpist.io.formats.interface import Derived, Format
from harpist.io.options import DialectOptions
from harpist.io.results.output import MANIFEST
from harpist.io.storage.file import File
from harpist.io.storage.schemes import storage_for
from harpist.io.storage.swap import MARKER
from harpist.runtime.result import Result, load


class _Rows(Format):
    """Reads a result's `row_batches`."""

    def __init__(self, result: Result) -> None:
        self._folder, self.description = result.path, f"the rows of a result of {result.plugin}"

    def recognises(self, file: File, head: bytes) -> bool:
        return False

    def read(
        self, file: File, options: DialectOptions, columns: Sequence[str] | None
    ) -> Iterator[Any]:
        import pyarrow as pa

        for table in map(pa.table, load(self._folder).row_batches()):
            if (place := table.schema.get_field_index("cluster")) >= 0:  # Its numbers are names.
                names = table[place].cast(pa.string()).dictionary_encode()
                table = table.set_column(place, "cluster", names)
            yield table


def with_rows_of_results(files: list[File], by_file_too: bool = False) -> list[File]:
    """Put each result's rows in the place of its files. A corpus stays as it is.

    With `by_file_too`, the file that lists a result's rows stands for that result.
    """
    if by_file_too and len(files) == 1 and not isinstance(file := files[0], Derived):
        with suppress(UserError):  # It is in no result, or the user has edited it.
            result = load(os.path.dirname(file.path)) if file.name.endswith(".csv") else None
            if result is not None and file.name == f"{result.rows_name}.csv":
                return _with_rows(files, result)
    for folder in [os.path.dirname(file.path) for file in files if file.name == MANIFEST]:
        if storage_for(folder).find(f"{folder}/{MARKER}"):
            files = _with_rows(files, load(folder))
    return files


def _with_rows(files: list[File], result: Result) -> list[File]:
    """Replace the files of one result."""
    if "document_count" in result and ("counts" in result or result.declaration.rows not in result):
        return files  # A corpus, or what is left of one.
    names = next((batch.columns for batch in result.row_batches()), [])
    kept = [name for name in result.options.get("keep_columns") or () if name in names]
    own, stem = f"{result.path}/", f"{result.path}/{result.rows_name}"
    table = next((file for file in files if file.path.startswith((f"{stem}.", f"{stem}/"))), None)
    if table is None:
        return files
    options = {"id_column": "id" * ("id" in names), "keep_columns": kept}
    rows = Derived(**vars(table), format=_Rows(result), kept=kept, options=options)
    return [rows if f is table else f for f in files if f is table or not f.path.startswith(own)]
