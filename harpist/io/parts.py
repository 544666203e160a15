"""What the workers share out: a file, or a piece of one that can be read by itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from harpist.io.records import BadData
from harpist.io.storage import File


@dataclass(frozen=True)
class Extent:
    """What a worker tells the others about a block that it has read."""

    rows: int = 0
    lines: int = 0
    skipped: int = 0  # Lines that hold no row.
    start: int | None = None  # Of its first row, in a part that is cut. None if it saw no start.
    end: int = 0  # Where the row after its last one starts.
    fault: BadData | None = None


class Part:
    """Either has a `span` and is `read` anywhere, or is streamed by one worker."""

    file: File
    size: int  # In bytes. An estimate for a part that is streamed.
    span: tuple[int, int] | None = None
    rows: int | None = None  # If known without reading.
    first_line = 1

    def read(self, start: int, stop: int, is_exact: bool) -> tuple[Any, Extent]:
        """The rows that start in [start, stop). Unless `is_exact`, the first must be guessed."""
        raise NotImplementedError

    def stream(self, size: int) -> Iterator[Any]:
        """Blocks of whole rows, of about `size` bytes, which any worker can `unpack`."""
        raise NotImplementedError

    def unpack(self, block: Any) -> tuple[Any, Extent]:
        return block, Extent(rows=len(block))
