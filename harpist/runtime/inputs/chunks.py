"""An input that is streamed, so that it may be larger than memory."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

from harpist.errors import UserError
from harpist.io.data.columns import Kind

if TYPE_CHECKING:
    from harpist.io.data.names import Names

Chunk = TypeVar("Chunk")

# Unlike NA, None or null, these are nobody's name for a category.
MISSING_MARKS = frozenset(["", "?", "\\N", "#N/A", "<NA>", "NaN", "-nan"])


class Chunks(ABC, Generic[Chunk]):
    """This worker's share of an input, which can be iterated over as often as needed.

    The workers read together, so all must iterate, and to the end. They may get different numbers
    of chunks, none of them empty. `Chunks[Dense]` gives `Dense` chunks, and so on.
    """

    @property
    @abstractmethod
    def columns(self) -> Sequence[str]:
        """The columns' names. For sparse text, all workers must ask, as it takes a pass."""

    @abstractmethod
    def __iter__(self) -> Iterator[Chunk]:
        """Read the input from its start, giving chunks that have their `row_ids`."""

    @abstractmethod
    def unnumbered(self) -> Iterator[Chunk]:
        """Read the input from its start, without numbering the rows.

        Numbering the rows of several compressed files, or finding the width of sparse text, costs
        an extra pass the first time. This avoids it.

        Returns:
            The chunks without `row_ids`. A sparse one may also lack trailing empty columns.
        """

    def in_place(self) -> Iterator[Chunk]:
        """Read as `unnumbered` does, but without making rows of a format's typed columns.

        Returns:
            The chunks, whose `values` may be provisional `harpist.kernels.columns.Columns`.
        """
        return self.unnumbered()

    def first_row(self, place: int) -> int:
        """Number a table's chunk that came from `unnumbered`, once that pass has ended.

        Args:
            place: The chunk's `place`.

        Returns:
            The number of its first row in the whole input. Its other rows follow that one.
        """
        return place

    @abstractmethod
    def whole(self) -> Chunk:
        """Read all of this worker's share into memory.

        Returns:
            One chunk with all its rows, which may be none.
        """

    @property
    def missing_marks(self) -> frozenset[str]:
        """The texts that stand for a missing cell in a text column, `--missing` included."""
        return MISSING_MARKS

    @property
    def skipped(self) -> Mapping[str, Kind]:
        """By name, the kind of each column that is left out unless `with_texts` reads it."""
        return {}

    def with_texts(
        self, named: Sequence[str] = (), flag: str = ""
    ) -> tuple[Chunks[Chunk], dict[str, Names]]:
        """Read a table's text columns too, which are otherwise skipped.

        Args:
            named: Columns to read as text whatever they hold, and no longer as numbers.
            flag: The option that named those, for errors.

        Returns:
            The table, and by column name the `Names` of each column of its chunks' `codes`: first
            the named ones, and then the other text columns. A sparse table has none.
        """
        if named:
            raise UserError(f"{flag} needs a table with named columns, not a sparse one")
        return self, {}
