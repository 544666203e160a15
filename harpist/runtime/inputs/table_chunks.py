"""A worker's share of a table, as chunks of the kind that a plugin asked for."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import TypeAlias

import numpy as np

from harpist.errors import UserError, listing
from harpist.io.data.columns import Kind, NumberedColumns, Selection, choose, find_column
from harpist.io.data.names import Names, TextColumns
from harpist.io.data.rows import Dense, Matrix, Rows, Sparse, Uncoded, widened
from harpist.io.formats.tables.table_input import TableInput
from harpist.io.options import TableOptions
from harpist.runtime import machine
from harpist.runtime.inputs.chunks import Chunks
from harpist.runtime.inputs.keeping import kept
from harpist.runtime.inputs.probing import no_rows
from harpist.runtime.inputs.scan import Block, Scan
from harpist.runtime.job.job import Job

NOT_NUMERIC = {"text": "text", "date": "dates", "duration": "durations"}  # Kinds, and their nouns.

_DENSE_CELLS = 1 << 20  # In a chunk made dense from sparse rows.
_FREED_BYTES = 1 << 26  # So much is given back to the system at a time.
_PART_BITS = 40  # A place in the input is its part's number shifted by this, plus its row.


class _KeptPass:
    """A pass that a session's workers made for an earlier job. It gives copies of its blocks."""

    def __init__(self, scan: Scan[Rows]) -> None:
        self._blocks = list(scan)
        self.rows = scan.rows

    def __iter__(self) -> Iterator[Block[Rows]]:
        for block in self._blocks:
            rows = copy.copy(block.rows)
            rows.values, rows.names = rows.values.copy(), copy.copy(rows.names)
            rows.labels = copy.copy(rows.labels)
            yield block._replace(rows=rows)


_Pass: TypeAlias = Scan[Rows] | _KeptPass


class TableChunks(Chunks[Rows]):
    """What dense and sparse tables share: the passes, and the numbering of rows."""

    _needs_width = False  # Whether that of the table must be known before a block is converted.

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
        scan = self._scan()
        for block in self._blocks(scan):
            yield from self._converted(self._numbered(block, scan.rows))

    def unnumbered(self) -> Iterator[Rows]:
        """Read the chunks without their row ids."""
        if self._needs_width:
            self._measure()
        for block in self._blocks(self._scan()):
            place = block.part << _PART_BITS | block.first
            for chunk in self._converted(block.rows):
                chunk.place, place = place, place + len(chunk)
                yield chunk

    def first_row(self, place: int) -> int:
        """Find the number of the row at a place, after a pass."""
        assert self._counts is not None
        part, row = divmod(place, 1 << _PART_BITS)
        return int(self._counts[:part].sum()) + row

    def whole(self) -> Rows:
        """Read this worker's share as one chunk."""
        scan = self._scan()
        blocks = sorted(self._blocks(scan), key=lambda block: (block.part, block.first))
        chunks = [c for block in blocks for c in self._converted(self._numbered(block, scan.rows))]
        del blocks
        return joined(chunks) if chunks else self.no_rows()

    def no_rows(self) -> Rows:
        """Make a chunk without rows. For sparse text, all workers must call."""
        names = None if self._selection.id_column is None else np.empty(0, object)
        nothing = np.empty((0, len(self.columns)), self._selection.dtype)
        labels = None if self._table.files[0].first_index is None else np.empty(0)
        codes = np.empty((0, len(self._selection.texts)), np.int32)
        return self._kind(nothing, columns=self.columns, names=names, labels=labels, codes=codes)

    def count(self) -> int:
        """Count the rows of the whole input, by a pass if need be. All workers must call."""
        if self._counts is None:
            self._measure()
        return int(np.sum(self._counts))  # type: ignore[arg-type]

    def _scan(self) -> _Pass:
        """Begin a pass over the files, or over what a session has kept of them."""
        (dataset, way), scan = self._table.kept_as, Scan(self._job, self._parts)
        if not dataset:
            return scan
        return kept(self._job, dataset, (way, repr(self._selection)), lambda: _KeptPass(scan))

    def _converted(self, rows: Rows) -> Iterator[Rows]:
        """Convert a block to one or more chunks of the kind that was asked for."""
        raise NotImplementedError

    def _numbered(self, block: Block[Rows], counts_so_far: np.ndarray) -> Rows:
        """Give a block's rows their ids, from the numbers of rows in the parts before it."""
        counts = counts_so_far if self._counts is None else self._counts
        first = int(counts[: block.part].sum()) + block.first
        block.rows.row_ids = np.arange(first, first + len(block.rows))
        return block.rows

    def _measure(self) -> None:
        """Find the table's width and each part's rows by a pass, unless they are known."""
        if not self._is_measured:
            for _ in self._blocks(self._scan()):
                pass

    def _blocks(self, scan: _Pass) -> Iterator[Block[Rows]]:
        """Yield the blocks of a pass, and after the first one record the table's size."""
        width = 0
        for block in scan:
            width = max(width, len(block.rows.columns))
            if self._selection.dtype != "float64":
                block.rows.values = self._narrowed(block)
            yield block
        if not scan.rows.any():
            raise no_rows([table.file for table in self._table.files])
        if not self._is_measured:
            self._is_measured, self._counts = True, scan.rows
            self._width = self._job.allreduce(width, "max")

    def _narrowed(self, block: Block[Rows]) -> Matrix:
        """Return a block's values in the type that was asked for, if they all fit in it."""
        try:
            with np.errstate(over="raise"):
                return block.rows.values.astype(self._selection.dtype, copy=False)
        except FloatingPointError:
            raise UserError(
                f"{self._parts[block.part].file.path} holds a number beyond 3.4e38, but this "
                "plugin computes in float32. Rescale that column, or leave it out with --exclude."
            ) from None


class DenseChunks(TableChunks):
    """The chunks of a table whose files are dense. `names` encode the selected text columns."""

    def __init__(
        self,
        job: Job,
        table: TableInput,
        selection: Selection,
        kind: type[Rows],
        names: Sequence[Names] = (),
        skipped: Mapping[int, Kind] = MappingProxyType({}),
    ) -> None:
        super().__init__(job, table, selection, kind)
        paths = tuple(each.file.path for each in table.files)
        self._texts, self._skipped = TextColumns(paths, selection.texts, names), skipped
        self._columns = [table.names[column] for column in selection.numbers]

    @property
    def columns(self) -> Sequence[str]:
        """The names of the selected numeric columns."""
        self._require_numbers()
        return self._columns

    @property
    def missing_marks(self) -> frozenset[str]:
        """The usual marks of a missing text, and the user's."""
        return super().missing_marks.union(self._table.missing)

    @property
    def skipped(self) -> Mapping[str, Kind]:
        """The kind of each column that is not numeric, by name."""
        return {self._table.names[column]: kind for column, kind in self._skipped.items()}

    def with_texts(
        self, named: Sequence[str] = (), flag: str = ""
    ) -> tuple[Chunks[Rows], dict[str, Names]]:
        """Read the named columns and the skipped ones as text."""
        if not named:
            self._require_numbers()
        first = [find_column(name, self._table.names, flag) for name in named]
        if len({*first}) < len(first):
            raise UserError(f"{flag} names a column twice")
        if not (texts := list(dict.fromkeys([*first, *self._skipped]))):
            return self, {}
        numbers = [column for column in self._selection.numbers if column not in first]
        names = {self._table.names[column]: Names() for column in texts}
        selection = replace(self._selection, numbers=numbers, texts=texts)
        return DenseChunks(self._job, self._table, selection, self._kind, [*names.values()]), names

    def in_place(self) -> Iterator[Rows]:
        """Leave typed columns as they are, unless a session keeps the rows anyway."""
        if self._table.kept_as[0] or self._kind is not Dense:
            return self.unnumbered()
        parts = self._table.parts(replace(self._selection, in_place=True))
        return (block.rows for block in self._blocks(Scan(self._job, parts)))

    def _converted(self, rows: Rows) -> Iterator[Rows]:
        yield self._kind(rows.values, rows.row_ids, self._columns, rows.names, codes=rows.codes)

    def _require_numbers(self) -> None:
        """Refuse a table whose columns were all skipped. Only naming some as texts is of use."""
        if self._skipped and not self._columns:
            held = []
            for kind, noun in NOT_NUMERIC.items():
                if names := [name for name, its in self.skipped.items() if its == kind]:
                    held.append(f"{noun} in {listing(names)}")
            raise UserError(
                f"{self._table.files[0].file.path} has no numeric column, only "
                f"{' and '.join(held)}. It was read as: {self._table.description}. "
                "If that is wrong, set --separator or --decimal."
            )

    def _blocks(self, scan: _Pass) -> Iterator[Block[Rows]]:
        self._require_numbers()
        for block in super()._blocks(scan):
            rows = block.rows
            assert isinstance(rows, Uncoded)
            rows.codes = self._texts.codes(rows.cells, len(rows), block.part, block.first)
            rows.cells = ()
            yield block


class SparseChunks(TableChunks):
    """The chunks of a table whose files are sparse, and whose width only a pass can tell."""

    def __init__(
        self,
        job: Job,
        table: TableInput,
        options: TableOptions,
        kind: type[Rows],
        dtype: str = "float64",
    ) -> None:
        if options.id_column is not None:
            raise UserError(f"--id-column does not apply to {table.description}")
        super().__init__(job, table, Selection((), dtype=dtype), kind)
        self._options = options
        self._chooses_columns = bool(options.columns or options.exclude)
        self._chosen: Sequence[int] | None = None
        self._needs_width = self._chooses_columns or kind is Dense

    @property
    def columns(self) -> Sequence[str]:
        """The names of the chosen columns. The first call makes a pass, on all workers."""
        self._measure()
        names = NumberedColumns(self._width)
        if not self._chooses_columns:
            return names
        self._chosen = self._chosen or choose(names, self._options).numbers
        return [names[column] for column in self._chosen]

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


def joined(chunks: list[Rows]) -> Rows:
    """Concatenate chunks, and empty their list. Dense ones are freed as they are copied."""
    if len(chunks) == 1 or not isinstance(chunks[0], Dense):
        return type(chunks[0]).concatenate(chunks)
    first = chunks[0].values
    values = np.empty((sum(map(len, chunks)), *first.shape[1:]), first.dtype)
    row, freed, nothing = 0, 0, np.empty((len(values), 0))
    for chunk in chunks:
        values[row : row + len(chunk)] = chunk.values
        row, freed = row + len(chunk), freed + chunk.values.nbytes
        chunk.values = nothing[: len(chunk)]
        if freed > _FREED_BYTES:
            machine.return_freed_memory()
            freed = 0
    whole = type(chunks[0]).concatenate(chunks)  # type: ignore[arg-type]
    whole.values = values
    chunks.clear()
    return whole
