"""What a package implements to add a file format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING, TypeAlias

from harpist.io.options import DialectOptions
from harpist.io.storage.file import File

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

Batch: TypeAlias = "pa.RecordBatch | pa.Table | Mapping[str, Sequence[object] | np.ndarray]"
"""Some consecutive rows: an Arrow record batch or table, or a dict of columns by name."""


@dataclass(frozen=True, kw_only=True)
class Piece(File):
    """Some rows of a file that one worker can read by themselves. Its size is uncompressed."""

    whole: File
    number: int  # Among the file's pieces.
    first: int  # Its first row's number in the file, from 0.
    rows: int

    @staticmethod
    def cut(file: File, sizes: Sequence[tuple[int, int]]) -> list[Piece]:
        """Make the pieces that have so many rows and bytes, but for the empty ones."""
        firsts = [0, *accumulate(rows for rows, _ in sizes)]
        return [
            Piece(file.path, size, file.modified, whole=file, number=n, first=firsts[n], rows=rows)
            for n, (rows, size) in enumerate(sizes)
            if rows
        ]


@dataclass(frozen=True, kw_only=True)
class Derived(File):
    """The rows of a result, which this one of its files stands for."""

    format: Format = field(compare=False)
    options: Mapping[str, object] = field(compare=False)  # Those that keep its ids and columns.
    kept: list[str] = field(compare=False)  # The columns that the earlier job only copied.


@dataclass(frozen=True)
class Layout:
    """What a file holds, as far as is known before its rows are read."""

    description: str
    schema: pa.Schema
    pieces: Sequence[Piece] | None = None  # If given, `Format.read` gets these and not the file.
    has_names: bool = True
    row_labels: Sequence[str] = ()  # The columns that only label the rows.
    gaps: Sequence[int] = ()  # For each row that is skipped, how many rows of data precede it.
    note: str = ""  # What was left out below the rows.


class Format(ABC):
    """A file format that holds rows with named columns, for tables, ratings and documents alike.

    Register a subclass in the entry-point group `harpist.formats`. The entry point's name is what
    `--format` takes. Each process makes one instance, without arguments.

    Attributes:
        description: What messages call the format, such as "an Excel workbook". By default they
            use its registered name.
    """

    description: str = ""

    @abstractmethod
    def recognises(self, file: File, head: bytes) -> bool:
        """Say whether a file is in this format.

        Every input file is shown to the registered formats before the built-in ones, so be quick,
        and say no when in doubt. It is not called if the user passes `--format`.

        Args:
            file: The file, which is not empty.
            head: The first 128 KiB of what `file.open()` gives.

        Returns:
            Whether `read` should be given this file.
        """

    def survey(self, file: File, options: DialectOptions) -> Layout | None:
        """Describe a file, or leave that to its first batch. This is for Harpist's own formats.

        Args:
            file: The file.
            options: The reader's options.

        Returns:
            Its layout, or None.
        """
        return None

    @abstractmethod
    def read(
        self, file: File, options: DialectOptions, columns: Sequence[str] | None
    ) -> Iterable[Batch]:
        """Read a file's rows from the start. It is called several times, and not always to the end.

        It may run in another thread than the plugin, but each call stays in one.
        An exception ends the job with an error that names the file and the rows read so far.

        Args:
            file: The file. Its `open()` works on any storage, and decompresses.
            options: The reader's options, such as `header` and `skip_lines`. Harpist itself applies
                `missing`, `decimal`, `bad_values` and those that choose columns.
            columns: The names of the columns that are needed, or None for all of them. A format
                may ignore this, and give all its columns.

        Returns:
            The rows in order, in batches of any size. All batches have the same column names, but
            a column's type may differ from one to the next. None is a missing value. Strings are
            read as the cells of a CSV file are, so they may spell numbers. A column of
            dictionary-encoded strings counts as text whatever it spells.
        """
