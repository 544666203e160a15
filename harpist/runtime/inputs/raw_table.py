"""A table whose columns the plugin chooses, text ones included."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from harpist.errors import listing, printable
from harpist.io.data.columns import Kind, Selection, find_column, position_by_name
from harpist.io.data.rows import Dense, Sparse
from harpist.io.formats.interface import Derived
from harpist.io.options import DialectOptions, TableOptions
from harpist.io.parsing.numbers import MISSING, unit_of
from harpist.io.storage.file import File
from harpist.runtime.inputs.chunks import MISSING_MARKS, Chunks
from harpist.runtime.job.job import Job

if TYPE_CHECKING:
    from harpist.io.data.names import Names
    from harpist.runtime.result import Result

Options = TypeVar("Options", bound=DialectOptions)


class RawTable:
    """A table of which only the start of each file has been read, so a plugin can pick columns.

    The methods take and give a column as its position in `columns`. All workers must make it
    together.

    Args:
        job: The running job.
        files: The table's files.
        options: How to read them.

    Attributes:
        path: The first file's path, for messages.
        kept_before: If the table is a result, the columns that its job only copied. Else None.
        format: The name of the first file's format, such as "csv" or "parquet".
        columns: The columns' names. A sparse table has none.
        has_header: Whether the names come from the files, and are not column_1, column_2 and so on.
        is_sparse: Whether the files are in a sparse format.
        first_index: The number of the first column of LIBSVM, 0 for a sparse `X, y`, or else None.
        decimal: The decimal mark of the numbers that the first file holds as text.
        vectors: For the name of each column of vectors, the positions of its elements.
        id_column: The value of `--id-column`, or None.
        missing: The spellings that `--missing` gave, without the usual ones.
        missing_marks: Those, and the usual ones that are nobody's name for a category.
    """

    def __init__(self, job: Job, files: list[File], options: TableOptions) -> None:
        from harpist.runtime.inputs.kinds import Kinds
        from harpist.runtime.inputs.tables import probe_table  # A launcher must not import kernels.

        self._job, self._files, self._options = job, files, options
        self._table = probe_table(job, files, options)
        first = self._table.files[0]
        self.path = first.file.path
        self.kept_before = first.file.kept if isinstance(first.file, Derived) else None
        self.is_sparse = first.is_sparse
        self.format = first.format
        self.has_header = first.has_names
        self.columns: Sequence[str] = () if self.is_sparse else self._table.names
        self.first_index = first.first_index
        dialect = getattr(first, "dialect", None)
        self.decimal: str = dialect.notation.point if dialect else options.decimal or "."
        self.vectors = self._table.elements
        self._kinds = Kinds(job, self._table)
        self._is_sampled = False
        self.id_column = options.id_column
        self.missing = frozenset(options.missing or ())
        self.missing_marks = MISSING_MARKS | self.missing

    @classmethod
    def read(cls, job: Job, files: list[File], options: TableOptions) -> RawTable:
        """Open the files of an input. Harpist calls this for a parameter of this type.

        Args:
            job: The running job.
            files: The input's files.
            options: The user's options for reading tables.

        Returns:
            The table.
        """
        return cls(job, files, options)

    def reopened(self, **options: Any) -> RawTable:
        """Open the same files with some options changed. All workers must call.

        Args:
            **options: Fields of `TableOptions`, such as `missing` and `decimal`.

        Returns:
            A new table.
        """
        return RawTable(self._job, self._files, replace(self._options, **options))

    def read_like(
        self, result: Result, columns: Sequence[str] = (), optional: Sequence[str] = ()
    ) -> RawTable:
        """Open this table with the `--missing` and `--id-column` that an earlier job was given.

        An option that the user gave for this table wins. The id column is looked for by its name,
        or without a header by its position, and a note says if it is not there. The separator and
        the rest of the dialect belong to a file, and are not taken over. All workers must call.

        Args:
            result: The earlier job's result, such as a trained model.
            columns: The `columns` of that job's table. Without them, an id column that was given
                by number cannot be found, nor can any in a table that has no header.
            optional: Those of them that a table without a header may leave out, such as a target.

        Returns:
            A new table over the same files.
        """
        options = with_missing(result.options.get("missing"), self._options, self._job)
        wanted = result.options.get("id_column")
        table = RawTable(self._job, self._files, options)
        if wanted is None or options.id_column is not None or table.is_sparse:
            return table
        wanted = columns[find_column(wanted, columns, "--id-column")] if columns else wanted
        names = table.columns
        if not table.has_header:
            layouts = columns, [name for name in columns if name not in optional]
            names = next((layout for layout in layouts if len(layout) == len(names)), ())
        position = position_by_name(wanted, names)
        note_trained_ids(self._job, table, wanted, position)
        return table if position is None else table.reopened(id_column=table.columns[position])

    def find(self, name: str, flag: str) -> int:
        """Find a column that the user has named, or raise a `UserError`.

        Args:
            name: The column's name, in any letter case, or its number from 1.
            flag: The option that gave the name, such as "--target", for the error's message.

        Returns:
            The column's position.
        """
        return find_column(name, self.columns, flag)

    def chosen(self) -> list[int]:
        """List the columns that `--columns`, `--exclude` and `--id-column` leave.

        Returns:
            Their positions.
        """
        return list(self._table.choose(self._options).numbers)

    def kinds(self, among: Sequence[int]) -> list[Kind]:
        """Tell what some columns hold. All workers must call.

        A file's own type decides. Strings, and the cells of a text file, are judged by what most of
        the first ones spell. A categorical column is text, whatever it holds.

        Args:
            among: The positions of the columns to look at.

        Returns:
            For each, "number", "boolean", "date", "duration" or "text", or "blank" if it has no
            value in the whole input.
        """
        return self._kinds(among, finds_blanks=True)

    def sample(self, column: int) -> list[str]:
        """Give a column's first cells that are not missing. All workers must call.

        Args:
            column: Its position.

        Returns:
            Up to 2,000 cells as text, and fewer in a wide table. They are the same at any worker
            count, and there are none only if the column is blank.
        """
        others = [] if self._is_sampled else self.chosen()  # One look at the files serves all.
        self._is_sampled = True
        return self._kinds.samples([column, *others])[column]

    @cached_property
    def units(self) -> dict[str, str]:
        """By name, the per cent or currency sign in each chosen column of numbers that has one.

        All workers must ask.
        """
        chosen = [] if self.is_sparse else self.chosen()
        kinds, typed = zip(chosen, self._kinds(chosen), strict=True), self._table.declared()
        written = [column for column, kind in kinds if kind == "number" and column not in typed]
        samples = {} if self.format == "npy" else self._kinds.samples(written)
        return {self.columns[c]: sign for c in samples if (sign := unit_of(" ".join(samples[c])))}

    def text_columns(self, among: Sequence[int]) -> list[int]:
        """Find the columns whose `kinds` are neither "number" nor "blank". All workers must call.

        Args:
            among: The positions of the columns to look at.

        Returns:
            The positions of those that hold text.
        """
        kinds = zip(among, self._kinds(among), strict=True)
        return [column for column, kind in kinds if kind not in ("number", "blank")]

    def is_missing(self, cell: str) -> bool:
        """Tell whether a text stands for a missing value, such as NA or one from `--missing`.

        Args:
            cell: A text from `Names.texts`. It is compared exactly: unlike in a numeric column,
                spaces that quotes have kept are a part of it.

        Returns:
            True if it is a spelling of a missing value.
        """
        return cell in MISSING or cell in self.missing

    def chunks(
        self,
        numbers: Sequence[int] = (),
        texts: Mapping[int, Names] | None = None,
        id_column: int | None = None,
    ) -> Chunks[Any]:
        """Read the chosen columns, a chunk at a time. In a dense table, infinity is an error.

        Args:
            numbers: The positions of the columns that become each chunk's `values`.
            texts: For each position of a text column, the `Names` that collects its texts. Their
                codes become the columns of each chunk's `codes`, in this order.
            id_column: The position of the column that becomes each chunk's `ids`.

        Returns:
            `Dense` chunks. A sparse table ignores the arguments, and gives `Sparse` chunks of all
            its columns.
        """
        from harpist.runtime.inputs.table_chunks import DenseChunks, SparseChunks
        from harpist.runtime.inputs.tables import announce

        announce(self._job, self._table)
        if self.is_sparse:
            return SparseChunks(self._job, self._table, self._options, Sparse)
        selection = Selection(numbers, id_column, texts=list(texts or ()), refuses="infinite")
        return DenseChunks(self._job, self._table, selection, Dense, list((texts or {}).values()))


def with_missing(missing: Sequence[str] | None, options: Options, job: Job) -> Options:
    """Return the options with an earlier job's `--missing`, unless they have their own."""
    if options.missing is not None or not missing:
        return options
    job.note(f"As in training, these count as missing: {listing(missing)}.")
    return replace(options, missing=list(missing))


def note_trained_ids(job: Job, table: RawTable, trained: str, position: int | None) -> None:
    """Say where a table has the column that held a model's ids, or that it lacks it."""
    if position is None:
        job.note(
            f"{table.path} has no column '{printable(trained)}', which held the model's ids, "
            "so its rows are numbered from 0. --id-column names another."
        )
    else:
        job.note(f"Ids are in '{printable(table.columns[position])}', as in training.")
