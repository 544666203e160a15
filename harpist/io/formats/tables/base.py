"""What every table format tells about one file, before any worker reads its rows."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import ClassVar

import numpy as np

from harpist.io.data.columns import Kind, Selection
from harpist.io.data.rows import Rows, Uncoded
from harpist.io.formats.parts import Part
from harpist.io.options import TableOptions
from harpist.io.parsing.cells import Cells
from harpist.io.parsing.numbers import Notation
from harpist.io.sniffing.head import Head
from harpist.io.sniffing.header import is_number
from harpist.io.sniffing.kinds import are_booleans, are_dates

MAX_SPARSE_COLUMNS = 2**25
TOO_WIDE = f"is past the limit of {MAX_SPARSE_COLUMNS:,} columns"


class TableFile(ABC):
    """One file of a table. It is made by one worker and copied to the others, so holds no rows."""

    format: str
    is_sparse: ClassVar[bool] = False

    vectors: Mapping[str, Sequence[str]] = MappingProxyType({})  # Their elements' columns.
    description: str
    names: Sequence[str] = ()  # Empty if only reading all the rows tells the width.
    has_names = False
    is_empty = False  # Whether the file is known to hold no rows.
    # The number of a sparse table's first column, if its rows have labels.
    first_index: int | None = None
    # The names of the columns that label the rows, that hold dates, and that hold TRUE and FALSE.
    row_labels: Collection[str] = ()
    dates: Collection[str] = ()
    booleans: Collection[str] = ()
    units: Mapping[str, str] = MappingProxyType({})  # The % or currency sign of sampled columns.
    # What the file's own types say of some columns, by name.
    declared: Mapping[str, Kind] = MappingProxyType({})
    # Shape (2, columns): how many sampled cells are numbers, and how many are text.
    type_counts: np.ndarray | None = None  # None if all are numbers.

    def __init__(self, head: Head, options: TableOptions, first: "TableFile | None") -> None:
        """Inspect a file. `first` is the input's first, which settles what is in doubt here."""
        self.file = head.file

    @staticmethod
    def recognises(head: Head) -> bool:
        """Say whether a file starts like one of this format. The last to be tried takes any."""
        return True

    @abstractmethod
    def parts(self, selection: Selection) -> Sequence[Part[Rows]]:
        """Divide the file into parts, whose blocks have no row ids yet.

        A dense block has the selected columns, and a sparse one has all.
        """


def kind_of_cells(cells: Sequence[str], is_strict: bool = False) -> Kind:
    """Judge a column by some cells that are not missing. If strict, one text makes it text."""
    if not cells:
        return "blank"
    texts = sum(count for cell, count in Counter(cells).items() if not is_number(cell))
    if texts and (is_strict or 2 * texts > len(cells)):
        return "date" if are_dates(cells) else "text"
    return "boolean" if are_booleans(cells) else "number"


def without_marks(values: np.ndarray, notation: Notation, is_single: bool = False) -> np.ndarray:
    """Put NaN for the numbers that --missing names, or for the float32 nearest to each."""
    if not (marks := notation.missing_numbers):
        return values
    return np.where(np.isin(values, np.array(marks, "f4" if is_single else "f8")), np.nan, values)


def select_columns(block: np.ndarray, selection: Selection) -> Uncoded:
    """Take the selected numbers, texts and ids from an array that has all the columns."""
    names = None if selection.id_column is None else block[:, selection.id_column].copy()
    cells = [Cells.of_numbers(block[:, column]) for column in selection.texts]
    if list(selection.numbers) != list(range(block.shape[1])):
        block = block.take(np.array(selection.numbers, np.intp), axis=1)
    dtype = selection.dtype if block.dtype == np.float32 else np.float64
    return Uncoded(np.ascontiguousarray(block, dtype), names=names, cells=cells)
