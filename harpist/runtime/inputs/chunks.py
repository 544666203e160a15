"""An input that is streamed, so that it may be larger than memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

Chunk = TypeVar("Chunk")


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

    @abstractmethod
    def whole(self) -> Chunk:
        """Read all of this worker's share into memory.

        Returns:
            One chunk with all its rows, which may be none.
        """
