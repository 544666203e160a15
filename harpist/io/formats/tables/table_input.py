"""All the files of one input, seen as one table."""

from collections.abc import Sequence

import numpy as np

from harpist.errors import UserError, listing
from harpist.io.data.columns import Selection, name_key, positions_in
from harpist.io.data.rows import Rows
from harpist.io.formats.parts import Part
from harpist.io.formats.tables.base import TableFile


class TableInput:
    """The files of one table, with their columns matched to those of the first."""

    def __init__(self, files: Sequence[TableFile]) -> None:
        self.files, first = files, files[0]
        self.names, self.is_sparse = first.names, first.is_sparse
        self._positions = [_positions(file, first) for file in files if not self.is_sparse]

    @property
    def description(self) -> str:
        """How the files are written, naming at most three different ways."""
        return "; ".join(list(dict.fromkeys(file.description for file in self.files))[:3])

    def type_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Count, for each column, the sampled cells that are numbers and those that are text."""
        total = np.zeros((2, len(self.names)), np.int64)
        for file, positions in zip(self.files, self._positions, strict=True):
            total += [[1], [0]] if file.type_counts is None else file.type_counts[:, positions]
        return total[0], total[1]

    def parts(self, selection: Selection) -> list[Part[Rows]]:
        """List the parts of all the files, in order."""
        if self.is_sparse:
            return [part for file in self.files for part in file.parts(selection)]
        return [
            part
            for file, positions in zip(self.files, self._positions, strict=True)
            for part in file.parts(selection.through(positions))
        ]


def _positions(file: TableFile, first: TableFile) -> Sequence[int]:
    """Find the first file's columns in another: by name if it has a header, else by position."""
    if file.names == first.names or (not file.has_names and len(file.names) == len(first.names)):
        return range(len(first.names))
    if file.has_names and (positions := positions_in(file.names, first.names)):
        return positions
    if file.has_names and first.has_names:
        ours, theirs = set(map(name_key, file.names)), set(map(name_key, first.names))
        lacks = [name for name in first.names if name_key(name) not in ours]
        adds = [name for name in file.names if name_key(name) not in theirs]
        changes = [f"{verb} {listing(n)}" for verb, n in (("lacks", lacks), ("adds", adds)) if n]
        difference = f"it {' and '.join(changes)}"
    elif len(file.names) == len(first.names):
        difference = "it has a header, and the first has none"
    else:
        difference = f"it has {len(file.names):,}, not {len(first.names):,}"
    raise UserError(
        f"the columns of {file.file.path} differ from those of {first.file.path}: {difference}. "
        "Name the files that belong together, with a glob if there are many."
    )
