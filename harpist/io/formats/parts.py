"""What the workers share out: a file, or a piece of one that can be read by itself."""

from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from harpist.errors import printable
from harpist.io.data.columns import Selection
from harpist.io.data.rows import Uncoded
from harpist.io.parsing.records import BadData
from harpist.io.storage.file import File

Content = TypeVar("Content", bound=Sized, covariant=True)  # The rows of one block.
Packet: TypeAlias = Any  # What a part's `stream` gives its `unpack`. Each kind of part has its own.


class BadCells(NamedTuple):
    """The cells of a block that are not numbers, and that --bad-values took as missing."""

    cells: int
    rows: int  # How many rows were dropped because of them.
    first: BadData


@dataclass(frozen=True)
class Extent:
    """What a worker tells the others about a block that it has read."""

    rows: int = 0
    lines: int = 0
    skipped: int = 0  # Lines that hold no row.
    start: int | None = None  # Of its first row, in a part that is cut. None if it saw no start.
    end: int = 0  # Where the row after its last one starts.
    fault: BadData | None = None
    error: str = ""  # The whole message, if the block could not be read at all.
    bad: BadCells | None = None
    note: str = ""
    comment: BadData | None = None  # The first of the skipped lines that is not blank.


class Part(Generic[Content]):
    """A file or a piece of one. If it has a `span`, any worker can `read` any range of it.

    Otherwise one worker calls `stream`, and any worker can `unpack` the blocks that it gives.
    Several threads may `read` or `unpack` at once.
    """

    file: File
    size: int  # In bytes. An estimate for a part that is streamed.
    span: tuple[int, int] | None = None
    rows: int | None = None  # If known without reading.
    stated_rows: int | None = None  # If a header states them. Reading must find as many.
    bulk = 1  # Its blocks are best so many times as large as usual.
    note = ""  # What the user should know was left out of it.
    unit, first_line = "line", 1  # How a message names a place.

    def read(self, start: int, stop: int, is_exact: bool) -> tuple[Content | None, Extent]:
        """Read the rows that start in [start, stop). Unless `is_exact`, guess the first's start."""
        raise NotImplementedError

    def stream(self, size: int) -> Iterator[Packet]:
        """Read the part in order, as blocks of whole rows of about `size` bytes."""
        raise NotImplementedError

    def unpack(self, block: Packet) -> tuple[Content | None, Extent]:
        """Decode a block from `stream`, and report what it held."""
        return block, Extent(rows=len(block))

    def located(self, fault: BadData, line: int) -> str:
        """Describe a fault of the block that starts at this line, with its file and its place."""
        return f"{self.file.path}, {self.unit} {line + fault.line:,}: {fault.problem}"


class RowPart(Part[Uncoded]):
    """A part of a table that is not text, so that messages name a row and not a line."""

    unit = "row"

    def __init__(self, file: File, selection: Selection, names: Sequence[str]) -> None:
        self.file, self._selection, self._names = file, selection, names

    def unpack(self, block: Uncoded) -> tuple[Uncoded | None, Extent]:
        """Check a block for cells that the selection does not allow."""
        if refused := self._selection.first_refused(block):
            row, column, problem = refused
            fault = BadData(row, f"column '{printable(self._names[column])}' {problem}")
            return None, Extent(fault=fault)
        return block, Extent(len(block), lines=len(block))


class Streamed(Part[Content]):
    """A compressed or packed file, whose blocks come ready from a function like `stream`."""

    def __init__(self, file: File, stream: Callable[[int], Iterator[Content]]) -> None:
        self.file, self.size, self.stream = file, 4 * file.size, stream  # type: ignore[assignment,method-assign]
