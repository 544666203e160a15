"""An input that is streamed, so that it may be larger than memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

Chunk = TypeVar("Chunk")


class Chunks(ABC, Generic[Chunk]):
    """This worker's share of an input, a chunk at a time, as often as asked.

    The workers read together, so all must iterate, and to the end. They may get different
    numbers of chunks, none of them empty.
    """

    @property
    @abstractmethod
    def columns(self) -> Sequence[str]:
        """The columns' names. For sparse text, finding them takes all workers a pass."""

    @abstractmethod
    def __iter__(self) -> Iterator[Chunk]: ...

    @abstractmethod
    def unnumbered(self) -> Iterator[Chunk]:
        """The chunks without `row_ids`; a sparse one may also lack trailing empty columns.

        Numbering the rows of several compressed files, or finding the width of sparse text,
        costs an extra pass the first time. This never does.
        """

    @abstractmethod
    def whole(self) -> Chunk:
        """This worker's share in memory."""
