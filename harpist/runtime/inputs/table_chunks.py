"""A worker's share of a table, as chunks of the kind that a plugin asked for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import UserError
from harpist.io.data.columns import NumberedColumns, Selection, choose
from harpist.io.data.names import Names
from harpist.io.data.rows import Dense, Rows, Sparse, Uncoded, csr, widened
from harpist.io.formats.tables.table_input import TableInput
from harpist.io.options import TableOptions
from harpist.runtime.inputs.chunks import Chunks
from harpist.runtime.inputs.probing import no_rows
from harpist.runtime.inputs.scan import Block, Scan
from harpist.runtime.job.job import Job

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_DENSE_CELLS = 1 << 20  # In a chunk made dense from sparse rows.
_PART_BITS = 40  # A place in the input is its part's number shifted by this, plus its row.


class _TableChunks(Chunks[Rows]):
    """What dense and sparse tables share: the passes, and the numbering of rows."""

    def __init__(self, job: Job, table: TableInput, selection: Selection, kind: type[Rows]) -> None:
        self._job, self._table, self._selection, self._kind = job, table, selection, kind
        self._parts = table.parts(selection)
        known = [part.rows for part in self._parts]
        self._counts = None if None in known else np.array(known, np.int64)  # Rows in each part.
        self._is_measured = False
        for note in table.notes(selection):
            job.note(note)

    def __iter__(self) -> Iterator[Rows]:
        # Parts that are cut are read in order, so their counts are known by the time of need.
        in_order = len(self._parts) == 1 or all(part.span for part in self._parts)
        if self._counts is None and not in_order:
            self._measure()
        self.columns  # noqa: B018 (It may need a pass of its own, which must come first.)
        scan = Scan(self._job, self._parts)
        for block in self._blocks(scan):
            yield from self._converted(self._numbered(block, scan.rows))

    def unnumbered(self) -> Iterator[Rows]:
        if self._needs_width():
            self._measure()
        for block in self._blocks(Scan(self._job, self._parts)):
            yield from self._converted(block.rows)

    def whole(self) -> Rows:
        scan = Scan(self._job, self._parts)
        blocks = sorted(self._blocks(scan), key=lambda block: (block.part, block.first))
        chunks = [c for block in blocks for c in self._converted(self._numbered(block, scan.rows))]
        del blocks
        if chunks:
            return self._kind.concatenate(chunks)
        names = None if self._selection.id_column is None else np.empty(0, object)
        nothing = np.empty((0, len(self.columns)))
        values = nothing if self._kind is Dense else _sparse(nothing)
        labels = np.empty(0) if self._table.files[0].format == "libsvm" else None
        codes = np.empty((0, len(self._selection.texts)), np.int32)
        return self._kind(values, columns=self.columns, names=names, labels=labels, codes=codes)

    def _converted(self, rows: Rows) -> Iterator[Rows]:
        """Convert a block to one or more chunks of the kind that was asked for."""
        raise NotImplementedError

    def _needs_width(self) -> bool:
        """Say whether the table's width must be known before a block can be converted."""
        return False

    def _numbered(self, block: Block[Rows], counts_so_far: np.ndarray) -> Rows:
        """Give a block's rows their ids, from the numbers of rows in the parts before it."""
        counts = counts_so_far if self._counts is None else self._counts
        first = int(counts[: block.part].sum()) + block.first
        block.rows.row_ids = np.arange(first, first + len(block.rows))
        return block.rows

    def _measure(self) -> None:
        """Find the table's width and each part's rows by a pass, unless they are known."""
        if not self._is_measured:
            for _ in self._blocks(Scan(self._job, self._parts)):
                pass

    def _blocks(self, scan: Scan[Rows]) -> Iterator[Block[Rows]]:
        """Yield the blocks of a pass, and after the first one record the table's size."""
        width = 0
        for block in scan:
            width = max(width, len(block.rows.columns))
            yield block
        if not scan.rows.any():
            raise no_rows([table.file for table in self._table.files])
        if not self._is_measured:
            self._is_measured, self._counts = True, scan.rows
            self._width = self._job.allreduce(width, "max")
            scan.note_skipped_lines()


class DenseChunks(_TableChunks):
    """The chunks of a table whose files are dense. `names` encode the selected text columns."""

    def __init__(
        self,
        job: Job,
        table: TableInput,
        selection: Selection,
        kind: type[Rows],
        names: Sequence[Names] = (),
    ) -> None:
        super().__init__(job, table, selection, kind)
        self._names = names
        self._columns = [table.names[column] for column in selection.numbers]

    @property
    def columns(self) -> Sequence[str]:
        """The names of the selected numeric columns."""
        return self._columns

    def _converted(self, rows: Rows) -> Iterator[Rows]:
        values = rows.values if self._kind is Dense else _sparse(rows.values)
        yield self._kind(values, rows.row_ids, self._columns, rows.names, codes=rows.codes)

    def _blocks(self, scan: Scan[Rows]) -> Iterator[Block[Rows]]:
        for block in super()._blocks(scan):
            rows, place = block.rows, block.part << _PART_BITS | block.first
            assert isinstance(rows, Uncoded)
            rows.codes = np.empty((len(rows), len(self._names)), np.int32, order="F")
            for column, names in enumerate(self._names):
                rows.codes[:, column] = names.encoder.encode(rows.cells[column], place)
            rows.cells = ()
            yield block


class SparseChunks(_TableChunks):
    """The chunks of a table whose files are sparse, and whose width only a pass can tell."""

    def __init__(
        self, job: Job, table: TableInput, options: TableOptions, kind: type[Rows]
    ) -> None:
        if options.id_column is not None:
            raise UserError(f"--id-column does not apply to {table.description}")
        super().__init__(job, table, Selection(()), kind)
        self._options = options
        self._chooses_columns = bool(options.columns or options.exclude)
        self._chosen: Sequence[int] | None = None

    @property
    def columns(self) -> Sequence[str]:
        """The names of the chosen columns. The first call makes a pass, on all workers."""
        self._measure()
        names = NumberedColumns(self._width)
        if not self._chooses_columns:
            return names
        self._chosen = self._chosen or choose(names, self._options).numbers
        return [names[column] for column in self._chosen]

    def _needs_width(self) -> bool:
        return self._chooses_columns or self._kind is Dense

    def _converted(self, rows: Rows) -> Iterator[Rows]:
        if self._is_measured:
            columns, values = self.columns, widened(rows.values, self._width)
            values = values[:, self._chosen] if self._chooses_columns else values
            rows = Sparse(values, rows.row_ids, columns, labels=rows.labels)
        if self._kind is Sparse:
            yield rows
            return
        step = max(1, _DENSE_CELLS // max(1, len(rows.columns)))
        for first in range(0, len(rows), step):
            piece = rows[first : first + step]
            yield Dense(piece.values.toarray(), piece.row_ids, piece.columns, labels=piece.labels)


def _sparse(values: np.ndarray) -> csr_array:
    """Convert a dense array to CSR, keeping NaNs as entries."""
    rows, columns = np.nonzero(values)
    offsets = np.searchsorted(rows, np.arange(len(values) + 1))
    return csr(values[rows, columns], columns, offsets, values.shape[1])
