"""The other columns of an input of users and items, such as its times and its items' names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from harpist.io.data.columns import Kind, Selection, find_column
from harpist.io.data.names import Names
from harpist.io.data.rows import Dense, Rows
from harpist.runtime.inputs.chunks import MISSING_MARKS, Chunks
from harpist.runtime.inputs.kinds import Kinds
from harpist.runtime.inputs.ratings import Pairs, RatingChunks, Ratings
from harpist.runtime.inputs.table_chunks import DenseChunks
from harpist.runtime.job.job import Job

__all__ = ["Log"]

_UNTYPED = "csv", "excel", "npy", "npz"  # In these formats, nothing says that 7 is text.


class Log:
    """An input of pairs or ratings, seen as a table. A column is its position in `columns`.

    All workers must make it together, and make the same calls.

    Args:
        job: The running job.
        pairs: A plugin's input of type `Chunks[Pairs]` or `Chunks[Ratings]`.

    Attributes:
        path: The first file's path, for messages.
        columns: The names of all columns.
        has_header: Whether the names come from the files.
        user: The column of users.
        item: The column of items.
        rating: The column of ratings or weights, or None.
        others: The columns that are none of those three.
        options: The user's options for reading it, with those that were taken over from a model.
        missing_marks: The texts that stand for a missing cell, `--missing` included.
    """

    def __init__(self, job: Job, pairs: Chunks[Pairs] | Chunks[Ratings]) -> None:
        if not isinstance(pairs, RatingChunks):
            raise TypeError("Log takes an input of type Chunks[Pairs] or Chunks[Ratings]")
        self._job, self._pairs, self._kinds = job, pairs, Kinds(job, pairs.table)
        first, selection = pairs.table.files[0], pairs.selection
        self.path, self.columns = first.file.path, pairs.table.names
        self.has_header, self.options = first.has_names, pairs.options
        self.user, self.item = selection.texts
        self.rating = next(iter(selection.numbers), None)
        taken = self.user, self.item, self.rating
        self.others = [column for column in range(len(self.columns)) if column not in taken]
        self.missing_marks = MISSING_MARKS.union(pairs.options.missing or ())

    def find(self, name: str, flag: str) -> int:
        """Find a column that the user has named, or raise a `UserError`.

        Args:
            name: The column's name, in any letter case, or its number from 1.
            flag: The option that gave the name, for the error's message.

        Returns:
            The column.
        """
        return find_column(name, self.columns, flag)

    def kinds(self, among: Sequence[int]) -> list[Kind]:
        """Tell what some columns hold.

        Args:
            among: The columns.

        Returns:
            As for `RawTable.kinds`.
        """
        return self._kinds(among)

    def sample(self, column: int) -> list[str]:
        """Give a column's first cells that are not missing.

        Args:
            column: The column.

        Returns:
            Up to 2,000 cells as text, the same on every worker.
        """
        return self._kinds.samples([column])[column]

    def is_typed_as_text(self, column: int) -> bool:
        """Tell whether a column's cells are texts to the user even if they spell numbers.

        Args:
            column: The column.

        Returns:
            True for strings in a data frame or in a format with types, such as Parquet.
        """
        table = self._pairs.table
        return table.files[0].format not in _UNTYPED and table.declared().get(column) != "number"

    def chunks(self, numbers: Sequence[int], texts: Mapping[int, Names]) -> Iterator[Rows]:
        """Read some columns, as `Chunks.unnumbered` does. Ids that have lost digits are refused.

        Args:
            numbers: The columns that become each chunk's `values`.
            texts: For each text column, the `Names` that collects its texts. Their codes become
                the columns of each chunk's `codes`, in this order.

        Yields:
            This worker's rows.
        """
        selection = Selection(numbers, texts=[*texts], refuses="infinite")
        table, names = self._pairs.table, [*texts.values()]
        yield from DenseChunks(self._job, table, selection, Dense, names).unnumbered()
        self._pairs.require_whole_ids([texts.get(c) or Names() for c in (self.user, self.item)])
