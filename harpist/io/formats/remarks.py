"""What a pass over an input skipped or took as missing, and the notes that say so."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harpist.errors import counted
from harpist.io.formats.parts import Extent, Part
from harpist.io.parsing.records import BadData

_MOST_NOTES = 3

Example = tuple[int, int, str]  # A part, a line in it, and what is there.


@dataclass
class Remarks:
    """One worker's remarks on the blocks that it read, or the sum of all workers'."""

    bad_cells: int = 0
    bad_rows: int = 0
    first_bad: list[Example] = field(default_factory=list)  # At most one,
    first_comment: list[Example] = field(default_factory=list)  # and likewise.
    footers: set[tuple[int, str]] = field(default_factory=set)  # A part, and a note on it.

    def add(self, part: int, line: int, extent: Extent) -> None:
        """Take in a block that starts at this line of a part."""
        if extent.bad:
            first = [example(part, line, extent.bad.first)]
            self.merge(Remarks(extent.bad.cells, extent.bad.rows, first))
        if extent.comment:
            self.merge(Remarks(first_comment=[example(part, line, extent.comment)]))
        if extent.note:
            self.footers.add((part, extent.note))

    def merge(self, other: "Remarks") -> None:
        """Take in other remarks."""
        self.bad_cells += other.bad_cells
        self.bad_rows += other.bad_rows
        self.first_bad = sorted(self.first_bad + other.first_bad)[:1]
        self.first_comment = sorted(self.first_comment + other.first_comment)[:1]
        self.footers |= other.footers

    def notes(self, parts: Sequence[Part]) -> list[str]:
        """Describe the footers and the bad cells."""
        footers = sorted(self.footers | {(n, p.note) for n, p in enumerate(parts) if p.note})
        notes = [f"{note}, in {parts[part].file.path}." for part, note in footers[:_MOST_NOTES]]
        if len(footers) > _MOST_NOTES:
            notes.append(f"Likewise in {counted(len(footers) - _MOST_NOTES, 'more file')}.")
        if self.bad_cells:
            dropped = f", which drops {counted(self.bad_rows, 'row')}" * bool(self.bad_rows)
            notes.append(
                f"Took {counted(self.bad_cells, 'bad cell')} as missing{dropped}. The first is in "
                f"{described(parts, self.first_bad[0])}."
            )
        return notes


def example(part: int, line: int, fault: BadData) -> Example:
    """Place a fault of a block that starts at this line of a part."""
    return part, line + fault.line, fault.problem


def described(parts: Sequence[Part], example: Example) -> str:
    """Write an example with its file and line."""
    part, line, problem = example
    return f"{parts[part].file.path}, {parts[part].unit} {line:,}: {problem}"
