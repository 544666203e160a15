"""An input of ratings: who gave what to which item."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from harpist.errors import UserError, printable
from harpist.io.data.columns import Selection, find_column, position_by_name
from harpist.io.data.rows import Dense, Rows
from harpist.io.options import RatingOptions
from harpist.io.storage.file import File
from harpist.runtime.inputs.chunks import Chunks
from harpist.runtime.inputs.raw_table import with_missing
from harpist.runtime.job.job import Job
from harpist.runtime.result import Result

if TYPE_CHECKING:
    from harpist.io.data.names import Names
COLUMN_OPTIONS = {f"{role}_column": f"--{role}-column" for role in ("user", "item", "rating")}
_ROUNDED = re.compile(r"[1-9]([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)")  # Shorter numbers keep all digits.


@dataclass(frozen=True)
class Ratings:
    """A worker's share of rows of user, item and rating. Every row must have a rating.

    Attributes:
        users: Each row's user, as a code in `user_names`.
        items: Each row's item, as a code in `item_names`.
        values: Each row's rating, as a float64.
        row_ids: Each row's number in the whole input, from 0.
        user_names: The users' ids that this worker has met. All its chunks share them.
        item_names: The items' ids that this worker has met. All its chunks share them.
    """

    users: np.ndarray
    items: np.ndarray
    values: np.ndarray
    row_ids: np.ndarray
    user_names: Names
    item_names: Names

    _bytes_per_worker: ClassVar[int] = 1 << 21  # Even streamed, they are gone over many times.

    def __len__(self) -> int:
        return len(self.users)

    @classmethod
    def read(cls, job: Job, files: list[File], options: RatingOptions) -> Self:
        """Read a worker's share into memory. Harpist calls this for a parameter of this type.

        Args:
            job: The running job.
            files: The input's files.
            options: The user's options for reading ratings.

        Returns:
            This worker's rows.
        """
        return cls.stream(job, files, options).whole()

    @classmethod
    def stream(cls, job: Job, files: list[File], options: RatingOptions) -> Chunks[Self]:
        """Open the files for streaming. Harpist calls this for a parameter of `Chunks[Ratings]`.

        Args:
            job: The running job.
            files: The input's files.
            options: The user's options for reading ratings.

        Returns:
            This worker's rows, a chunk at a time.
        """
        return RatingChunks(job, files, options, cls)  # type: ignore[return-value]

    @classmethod
    def read_like(cls, chunks: Chunks[Self], result: Result) -> Chunks[Self]:
        """Open an input with the column names and the `--missing` that an earlier job was given.

        `--user-column`, `--item-column` and `--rating-column` are each taken over if these files
        have a column of that name. An option that the user gave for this input wins. All workers
        must call.

        Args:
            chunks: A plugin's input of type `Chunks[Pairs]` or `Chunks[Ratings]`.
            result: The earlier job's result, such as a trained model.

        Returns:
            New chunks over the same files.
        """
        if not isinstance(chunks, RatingChunks):
            raise TypeError("read_like takes an input of type Chunks[Pairs] or Chunks[Ratings]")
        return chunks.like(result)  # type: ignore[return-value]


class Pairs(Ratings):
    """A worker's share of rows of user and item, in which a rating is optional.

    It has the attributes of `Ratings`. `values` is NaN where a rating is missing, and everywhere if
    the files have no column of ratings.
    """


class RatingChunks(Chunks[Ratings]):
    """Streams ratings. Pairs get their columns at first use, so `read_like` can come first."""

    def __init__(self, job: Job, files: list[File], options: RatingOptions, kind: type) -> None:
        from harpist.io.data.names import Names
        from harpist.io.formats.tables import ratings  # These import kernels; a launcher must not.
        from harpist.runtime.inputs.tables import probe_table

        self._job, self._files, self.options = job, files, options
        self._kind, self._names = kind, (Names(), Names())
        self._needs_values = not issubclass(kind, Pairs)
        self.table = probe_table(job, files, options, ratings.probe)
        if self._needs_values:
            _ = self.selection  # A test file without ratings is refused before any long read.

    def like(self, result: Result) -> RatingChunks:
        """Open the same files with those of an earlier job's options that fit them."""
        options = with_missing(result.options.get("missing"), self.options, self._job)
        if result.options.get("by_position", True):
            options = replace(options, by_position=True)
        given = [(n, flag) for key, flag in COLUMN_OPTIONS.items() if (n := getattr(options, key))]
        earlier = {
            key: name
            for key in COLUMN_OPTIONS
            if (name := result.options.get(key)) and not getattr(options, key)
        }
        # The names also help to tell a header from a first row of ids.
        table = self._reopened(replace(options, **earlier), Pairs).table
        names = table.names if table.files[0].has_names else ()
        taken = {find_column(name, table.names, flag) for name, flag in given if name != "none"}
        for key, name in earlier.items():
            is_none = (key, name) == ("rating_column", "none")
            if is_none or position_by_name(name, names) not in (None, *taken):
                options = replace(options, **{key: name})
            elif key != "rating_column":
                self._job.note(
                    f"Training had {COLUMN_OPTIONS[key]} {printable(name)}, but "
                    f"{self._files[0].path} has no free column of that name. "
                    "If the wrong column is taken, pass that flag."
                )
        return self._reopened(options, self._kind)

    @property
    def columns(self) -> Sequence[str]:
        """The names of the columns that are read."""
        return self._names_of(self.selection)

    def __iter__(self) -> Iterator[Ratings]:
        yield from map(self._ratings, self._rows)
        self.require_whole_ids(self._names)

    def unnumbered(self) -> Iterator[Ratings]:
        """Read the chunks without their row ids."""
        yield from map(self._ratings, self._rows.unnumbered())
        self.require_whole_ids(self._names)

    def whole(self) -> Ratings:
        """Read this worker's share as one chunk."""
        ratings = self._ratings(self._rows.whole())
        self.require_whole_ids(self._names)
        return ratings

    def require_whole_ids(self, ids: Sequence[Names]) -> None:
        """After a pass, refuse ids like 1.29405E+18, under which different ones have merged."""
        for name, names in zip(self.columns, ids, strict=False):
            cells = names.encoder.cells()
            signed = cells.take(np.flatnonzero(cells.data[cells.bounds[:, 1] - 3] == ord("+")))
            rounded = min(filter(_ROUNDED.fullmatch, signed.texts()), default="")
            if example := min(filter(None, self._job.allgather(rounded)), default=""):
                raise UserError(
                    f"{self._files[0].path}: column '{printable(name)}' has ids like {example}, "
                    "which have lost digits, so that different ids look the same. A spreadsheet or "
                    "a column of floats does that: export the ids again, as text."
                )

    def _ratings(self, rows: Rows) -> Ratings:
        """Turn a chunk of the table into ratings."""
        assert rows.codes is not None
        values = rows.values[:, 0] if rows.values.shape[1] else np.full(len(rows), np.nan)
        return self._kind(rows.codes[:, 0], rows.codes[:, 1], values, rows.row_ids, *self._names)

    def _reopened(self, options: RatingOptions, kind: type) -> RatingChunks:
        """Open the same files with other options."""
        if options == self.options:
            return self
        return RatingChunks(self._job, self._files, options, kind)

    def _names_of(self, selection: Selection) -> list[str]:
        """Name the user's, the item's and, if there is one, the rating's column."""
        return [self.table.names[column] for column in (*selection.texts, *selection.numbers)]

    @cached_property
    def selection(self) -> Selection:
        """The columns to read, of which the user is told."""
        from harpist.io.formats.tables import ratings
        from harpist.runtime.inputs.kinds import Kinds
        from harpist.runtime.inputs.tables import announce

        table = announce(self._job, self.table)
        selection = ratings.select(table, self.options, self._needs_values, Kinds(self._job, table))
        roles = zip(("Users", "items", "ratings"), self._names_of(selection), strict=False)
        self._job.note(
            ", ".join(f"{role} are in '{printable(name)}'" for role, name in roles) + "."
        )
        if not (selection.numbers or self.options.rating_column) and len(self.table.names) > 2:
            self._job.note("No column is taken as a rating or a weight: --rating-column names one.")
        return selection

    @cached_property
    def _rows(self) -> Chunks[Rows]:
        """The chosen columns as a table, with the ids as codes."""
        from harpist.runtime.inputs.table_chunks import DenseChunks

        return DenseChunks(self._job, self.table, self.selection, Dense, self._names)
