"""What the workers share out: a file, or a piece of one that can be read by itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from harpist.errors import printable
from harpist.io.data.columns import Selection
from harpist.io.parsing.records import BadData
from harpist.io.storage.file import File


class BadCells(NamedTuple):
    """Those of a block that --bad-values let pass."""

    cells: int
    rows: int  # That were dropped for them.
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
    bad: BadCells | None = None
    note: str = ""


class Part:
    """Either has a `span` and is `read` anywhere, or is streamed by one worker."""

    file: File
    size: int  # In bytes. An estimate for a part that is streamed.
    span: tuple[int, int] | None = None
    rows: int | None = None  # If known without reading.
    stated_rows: int | None = None  # By a header, which reading must bear out.
    note = ""  # What the user should know was left out of it.
    unit, first_line = "line", 1  # How a message names a place.

    def read(self, start: int, stop: int, is_exact: bool) -> tuple[Any, Extent]:
        """The rows that start in [start, stop). Unless `is_exact`, the first must be guessed."""
        raise NotImplementedError

    def stream(self, size: int) -> Iterator[Any]:
        """Blocks of whole rows, of about `size` bytes, which any worker can `unpack`."""
        raise NotImplementedError

    def unpack(self, block: Any) -> tuple[Any, Extent]:
        return block, Extent(rows=len(block))


class RowPart(Part):
    """Of a table that is not text, where a place is a row."""

    unit = "row"

    def __init__(self, file: File, selection: Selection, names: Sequence[str]) -> None:
        self.file, self._selection, self._names = file, selection, names

    def unpack(self, block: Any) -> tuple[Any, Extent]:
        if refused := self._selection.first_refused(block):
            row, column, problem = refused
            fault = BadData(row, f"column '{printable(self._names[column])}' {problem}")
            return None, Extent(fault=fault)
        return block, Extent(len(block), lines=len(block))
