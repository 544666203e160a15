"""A table whose columns the plugin chooses, text ones included."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from harpist.io.data.columns import Selection, choose, find_column
from harpist.io.data.rows import Dense, Sparse
from harpist.io.options import TableOptions
from harpist.io.storage.file import File
from harpist.runtime.inputs.chunks import Chunks
from harpist.runtime.job.job import Job

if TYPE_CHECKING:
    from harpist.io.data.names import Names


class RawTable:
    """Only the files' heads have been read. Columns are given by position in `columns`."""

    def __init__(self, job: Job, files: list[File], options: TableOptions) -> None:
        from harpist.runtime.inputs.tables import (
            probe_table,  # It imports kernels; a launcher must not.
        )

        self._job, self._options, self._table = job, options, probe_table(job, files, options)
        first = self._table.files[0]
        self.path = first.file.path
        self.is_sparse = first.is_sparse
        self.has_header = first.has_names
        self.columns: Sequence[str] = () if self.is_sparse else first.names
        self.first_index: int | None = getattr(first, "first_index", None)  # Of LIBSVM.
        self.id_column = options.id_column

    @classmethod
    def read(cls, job: Job, files: list[File], options: TableOptions) -> RawTable:
        return cls(job, files, options)

    def find(self, name: str, flag: str) -> int:
        """The column with this name or number, or an error that blames the flag."""
        return find_column(name, self.columns, flag)

    def chosen(self) -> list[int]:
        """The columns that --columns, --exclude and --id-column leave."""
        return list(choose(self.columns, self._options).numbers)

    def text_columns(self, among: Sequence[int]) -> list[int]:
        """Those that are mostly not numbers."""
        from harpist.runtime.inputs.tables import text_columns

        return text_columns(self._job, self._table, among)

    def is_missing(self, cell: str) -> bool:
        from harpist.io.parsing.numbers import MISSING

        return cell in MISSING or cell in (self._options.missing or ())

    def chunks(
        self,
        numbers: Sequence[int] = (),
        texts: Mapping[int, Names] | None = None,
        id_column: int | None = None,
    ) -> Chunks[Any]:
        """`Dense` chunks, with `values` from the columns `numbers` and `codes` from `texts`.

        An infinite number is an error. A sparse table gives `Sparse` chunks, of all its columns.
        """
        from harpist.runtime.inputs.table_chunks import DenseChunks, SparseChunks
        from harpist.runtime.inputs.tables import announce

        announce(self._job, self._table)
        if self.is_sparse:
            return SparseChunks(self._job, self._table, self._options, Sparse)
        selection = Selection(numbers, id_column, texts=list(texts or ()), refuses="infinite")
        return DenseChunks(self._job, self._table, selection, Dense, list((texts or {}).values()))
