"""A worker's rows of a table with a target, held as they were read until they can be encoded."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harpist.errors import UserError
from harpist.io.data.rows import Matrix, Rows, Sparse, widened
from harpist.learn.doubts import Doubts, doubt, gathered_doubts
from harpist.learn.encoder import Encoder, Features
from harpist.learn.encoder.reading import RowReader, units_in
from harpist.learn.encoder.translator import Translator
from harpist.runtime.inputs.raw_table import RawTable
from harpist.runtime.job.job import Job
from harpist.spill import SpillStore, Stored, read_ahead

if TYPE_CHECKING:
    from harpist.io.data.names import Names

_SMALL_PIECE, _LARGE_CHUNK = 1 << 14, 1 << 17  # Cells.
_ROUNDING = 2.0**-20  # Of a column's range. A learner in float32 rounds nearly as much anyway.


class Columns(NamedTuple):
    """The columns that a source reads."""

    numbers: Sequence[str]
    texts: Sequence[str]
    targets: Sequence[str]
    is_target_text: bool
    weight: str | None = None


class Piece(NamedTuple):
    """Consecutive rows as they were read."""

    numbers: Matrix  # With NaN for missing cells.
    codes: np.ndarray  # Rows x the columns that are read as text.
    extras: np.ndarray  # Rows x the numeric targets, and last the weight if there is one.
    place: int  # Of its first row, for `Chunks.first_row`.

    def cut(self, rows: slice | np.ndarray) -> Piece:
        """Take some of the rows."""
        return Piece(self.numbers[rows], self.codes[rows], self.extras[rows], self.place)


class Labelled(NamedTuple):
    """Encoded rows that have their targets.

    Attributes:
        features: Their features.
        targets: Rows x targets. For classes, one column of their numbers, negative if unknown.
        weights: How much each row counts.
        row_ids: Each row's number in the whole input.
    """

    features: Features
    targets: np.ndarray
    weights: np.ndarray
    row_ids: np.ndarray


class Source:
    """This worker's rows of a table. `LabelledTable` makes it, and gives it its encoder.

    Attributes:
        pieces: The rows that `lots` has not yet given out. They may be put in another order.
        is_narrowed: Whether `pieces` may have numbers in float32, as the learner allowed.
        rows: How many of all workers' rows have a target, once `lots` has given them all.
    """

    encoder: Encoder
    rows: int

    def __init__(
        self,
        job: Job,
        table: RawTable,
        places: Mapping[str, int],
        columns: Columns,
        first_index: int | None,
        is_new: bool = False,
    ) -> None:
        self.table, self.columns, self._job = table, columns, job
        self._places, self._is_new = places, is_new
        self._extras = [] if columns.is_target_text else [*columns.targets]
        self._extras += [columns.weight] if columns.weight else []
        texts = [*columns.texts, *(columns.targets if columns.is_target_text else ())]
        numbers = () if table.is_sparse else [*columns.numbers, *self._extras]
        self._reader = RowReader(table, places, numbers, texts, None, first_index)
        self.pieces: list[Stored[Piece]] = []
        self.is_narrowed = False

    def stage(
        self, store: SpillStore, in_small_pieces: bool, narrows: Callable[[], bool] = bool
    ) -> Iterator[Piece]:
        """Read the rows into a store, and show each chunk on its way. All workers must read all.

        What is shown has a dense table's extras behind its numbers too. While `narrows` says so,
        the numbers of a large chunk are stored as float32 if they fit.
        """
        from harpist.learn.narrowing import narrowed

        is_cut = in_small_pieces or self.table.is_sparse or bool(self.columns.texts)
        self.pieces, self.is_narrowed, width = [], False, len(self.columns.numbers)
        for chunk in self._reader.read(numbered=False):
            yield (whole := self._piece(chunk))
            if not self.table.is_sparse:
                is_worth = whole.numbers.size > _LARGE_CHUNK and narrows()
                narrow = narrowed(whole.numbers, width, _ROUNDING) if is_worth else None
                self.is_narrowed |= narrow is not None
                numbers = whole.numbers[:, :width].copy() if narrow is None else narrow
                whole = whole._replace(numbers=numbers)
            rows, cells = len(chunk), max(1, whole.numbers.size + whole.codes.size)
            step = max(1, _SMALL_PIECE * rows // cells if is_cut else rows)
            for n in range(0, rows, step):
                piece = whole.cut(slice(n, n + step)) if step < rows else whole
                self.pieces.append(store.keep(piece._replace(place=whole.place + n)))

    def names(self, column: str) -> Names:
        """The distinct texts that this worker has met in a column."""
        return self._reader.names[column]

    def codes(self, piece: Piece, column: str) -> np.ndarray:
        """Each row's position among those."""
        return piece.codes[:, self._reader.code_columns[column]]

    def row_ids(self, piece: Piece) -> np.ndarray:
        """Each row's number in the whole input."""
        return self._reader.chunks.first_row(piece.place) + np.arange(len(piece.codes))

    def targets(self, piece: Piece) -> np.ndarray:
        """Rows x the targets, as `Labelled` has them, but with NaN for missing ones."""
        target, columns = self.encoder.target, self.columns
        assert target is not None
        if not columns.is_target_text:
            return target.of_numbers(piece.extras[:, : len(columns.targets)])
        codes = self.codes(piece, columns.targets[0])
        return target.of_texts(self._target_texts, codes, self.table.missing)

    def features(self, piece: Piece) -> Features:
        """Encode a piece's rows."""
        numbers, codes = piece.numbers, [self.codes(piece, n) for n in self.encoder.texts.names]
        if self._is_new:
            numbers = self.encoder.numbers.checked(numbers, self._units)
        elif self.table.is_sparse:
            numbers = widened(numbers, len(self.encoder.means))
        self._translator.doubt(codes, self._is_new, self.encoder.numbers.keeps_gaps)
        return self._translator.features(numbers, codes)

    def lots(self, sizes: Sequence[int]) -> Iterator[Labelled]:
        """Encode the rows that have a target, and free their `pieces`, from the last one back.

        At the end it notes what was skipped or doubtful. All workers must iterate to the end.

        Args:
            sizes: How many pieces go into each lot. They must add up to all.

        Yields:
            Each lot's rows, which may be none.
        """
        doubts, counts, job = Doubts(), np.zeros(2, np.int64), self._job
        self._units = (
            units_in(self.table, self._places, self.columns.numbers) if self._is_new else {}
        )
        no_rows = self._no_rows()
        for size in sizes:
            lot = [self.pieces.pop().get() for _ in range(size)]
            row_ids = np.concatenate([np.empty(0, np.int64), *map(self.row_ids, lot)])
            piece = _joined(lot or [no_rows])
            del lot
            with gathered_doubts(doubts):
                rows = self._labelled(piece, row_ids)
            del piece
            counts += len(rows.targets), (~(rows.weights >= 0)).sum()
            yield rows
        self.rows, wrong = job.allreduce(counts).tolist()
        path, columns = self.table.path, self.columns
        if not self.rows:
            raise UserError(f"{path}: the target {columns.targets[0]!r} is missing in every row")
        if wrong:
            raise UserError(
                f"{path}: the weight {columns.weight!r} is negative or missing in "
                f"{wrong:,} of the rows"
            )
        doubts.note(job, path if self._is_new else "")

    def sample(self, share: float) -> Labelled:
        """Encode some of this worker's rows, before `lots`. They are the same at any worker count.

        Args:
            share: Each row's chance of being drawn.

        Returns:
            Those that were drawn and have a target. All workers must call.
        """
        from harpist.learn.splits import at_random

        pieces, row_ids = [self._no_rows()], [np.empty(0, np.int64)]
        for piece in read_ahead(self.pieces):
            drawn = np.flatnonzero(at_random(self._job.seed + 1, share, ids := self.row_ids(piece)))
            pieces.append(piece.cut(drawn))
            row_ids.append(ids[drawn])
        with gathered_doubts():
            return self._labelled(_joined(pieces), np.concatenate(row_ids))

    def lot_sizes(self, size: float) -> list[int]:
        """Plan lots of about one size.

        Args:
            size: The bytes that a lot should reach.

        Returns:
            The `sizes` for `lots`.
        """
        counts, held = [0], 0
        for piece in reversed(self.pieces):
            if held >= size:
                counts.append(held := 0)
            counts[-1], held = counts[-1] + 1, held + piece.size
        return counts

    def _no_rows(self) -> Piece:
        """Get an empty piece with the table's columns, from any worker that has rows."""
        mine = self.pieces[0].get().cut(slice(0)) if self.pieces else None
        return next(filter(None, self._job.allgather(mine)))

    def _labelled(self, piece: Piece, row_ids: np.ndarray) -> Labelled:
        """Encode the rows of a piece that have their targets."""
        targets = self.targets(piece)
        if (gaps := np.isnan(targets)).any():
            for name, count in zip(self.columns.targets, gaps.sum(axis=0), strict=True):
                doubt("Skipped rows that have no target", count, self._advice, column=name)
            kept = ~gaps.any(axis=1)
            piece, targets, row_ids = piece.cut(kept), targets[kept], row_ids[kept]
        weights = piece.extras[:, -1].copy() if self.columns.weight else np.ones(len(targets))
        return Labelled(self.features(piece), targets, weights, row_ids)

    @property
    def _advice(self) -> str:
        """What to do if a mark that was taken as a missing target is a class."""
        target, name = self.encoder.target, self.columns.targets[0]
        may_be_class = target and target.classes and not (target.is_text or self.table.is_sparse)
        return f"If NA or None is a class, train with --categories {name}." if may_be_class else ""

    def _piece(self, chunk: Rows) -> Piece:
        """Split a chunk into its parts. Even an empty view of it would keep it in memory."""
        if self.table.is_sparse:
            labels = np.full(len(chunk), np.nan) if chunk.labels is None else chunk.labels
            values, extras = chunk.values, labels[:, None]
            if self.columns.weight:
                last = int(self.columns.weight) - (self.table.first_index or 0)
                if last < 1 or values.shape[1] > last + 1:
                    raise UserError(f"--weight-column must be the last index of {self.table.path}")
                values = widened(values, last + 1)
                values, extras = values[:, :last], np.hstack([extras, values[:, last:].toarray()])
            return Piece(values, np.empty((len(chunk), 0), np.int32), extras, chunk.place)
        assert chunk.codes is not None
        extras = chunk.values[:, len(self.columns.numbers) :].copy()
        return Piece(np.ascontiguousarray(chunk.values), chunk.codes.copy(), extras, chunk.place)

    @cached_property
    def _target_texts(self) -> list[str]:
        """The distinct cells of a target of text."""
        return self.names(self.columns.targets[0]).texts()

    @cached_property
    def _translator(self) -> Translator:
        """What encodes the columns that were read as text."""
        columns = self.encoder.texts
        texts = [self.names(name).texts() for name in columns.names]
        return Translator(columns, self.encoder.means, texts, self.table.missing)


def _joined(pieces: list[Piece]) -> Piece:
    """Stack pieces. Sparse ones are widened to the widest."""
    if len(pieces) == 1:
        return pieces[0]
    numbers, codes, extras, places = zip(*pieces, strict=True)
    is_dense = isinstance(numbers[0], np.ndarray)
    matrix = (
        np.concatenate(numbers) if is_dense else Sparse.concatenate([*map(Sparse, numbers)]).values
    )
    return Piece(matrix, np.concatenate(codes), np.concatenate(extras), places[0])
