"""The distinct texts of a column, such as ids or categories, as one worker meets them."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from harpist.io.parsing.cells import Cells, CodedCells
from harpist.kernels import kernel
from harpist.kernels.interner import Interner
from harpist.kernels.words import add_at, at, put

_NEVER = np.iinfo(np.int64).max
# A place orders all cells. From its top bits down it has the source, the part, and the cell there.
_SOURCE_SHIFT, _PART_SHIFT = 57, 36


class Names:
    """The distinct texts that this worker has read from a column. It is empty until they are read.

    A text's code is its position here, and `len(names)` is the number of codes. Codes differ from
    worker to worker; `Numbering` gives numbers that all workers share. Columns that are given
    the same `Names`, such as both ends of an edge, share their codes and numbers.
    """

    def __init__(self) -> None:
        self.encoder = Encoder()  # For the framework. It is no part of the public API.
        self.sources: dict[Hashable, int] = {}  # Likewise: the columns that fill it, in order.

    def __len__(self) -> int:
        return len(self.encoder)

    @property
    def counts(self) -> np.ndarray:
        """How many of this worker's rows have each code."""
        return self.encoder.tallies[: len(self), 0]

    def take_count(self, texts: Iterable[str]) -> int:
        """Count the rows that have any of some texts, and then forget all texts and codes.

        This keeps memory flat for a column whose texts are too many to list.

        Args:
            texts: The texts to count.

        Returns:
            The number of those rows since the last call.
        """
        known, encoder, self.encoder = len(self), self.encoder, Encoder()
        cells = Cells.of_texts(list(set(texts)))
        codes = encoder.interner.number(cells.data, cells.bounds)
        return int(encoder.tallies[codes[codes < known], 0].sum())

    def texts(self) -> list[str]:
        """List the texts.

        Returns:
            The text of each code, in the order of the codes.
        """
        return self.encoder.cells().texts()


class TextColumns:
    """Encodes some columns of a table, each into its `Names`. All workers make it together.

    `table` tells this table from others, and `columns` are positions in it.
    """

    def __init__(self, table: Hashable, columns: Sequence[int], names: Sequence[Names]) -> None:
        sharers: dict[Names, list[int]] = {}
        for column, each in zip(columns, names, strict=True):
            sharers.setdefault(each, []).append(column)
        self._columns = []
        for column, each in zip(columns, names, strict=True):
            source = each.sources.setdefault((table, *sharers[each]), len(each.sources))
            start = source << _SOURCE_SHIFT | sharers[each].index(column)
            self._columns.append((each, start, len(sharers[each])))

    def codes(
        self, cells: Sequence[Cells | CodedCells], rows: int, part: int, first: int
    ) -> np.ndarray:
        """Return the codes, as rows x columns, of a block that starts at row `first` of a part."""
        codes = np.empty((rows, len(self._columns)), np.int32, order="F")
        for column, (names, start, stride) in enumerate(self._columns):
            place = start + (part << _PART_SHIFT) + first * stride
            names.encoder.encode(cells[column], place, stride, codes[:, column])
        return codes


class Encoder:
    """Gives each distinct text a code, and records how often and where it first occurs."""

    def __init__(self) -> None:
        self.tallies = np.empty((0, 2), np.int64)  # A code's count, and its first place.
        self.interner = Interner()
        self._places: set[int] = set()

    def __len__(self) -> int:
        return len(self.interner)

    def cells(self) -> Cells:
        """Return the text of each code."""
        return Cells(*self.interner.bounded())

    def encode(
        self, cells: Cells | CodedCells, place: int, stride: int = 1, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the codes of a block at this place in the input. A block is counted only once."""
        if isinstance(cells, Cells):
            cells = CodedCells(cells, np.arange(len(cells.bounds), dtype=np.int32))
        # Only the texts that occur get codes, and in the order in which they do.
        counts, used, rows = np.zeros((3, len(cells.few.bounds)), np.int32)
        used = used[: _count(cells.codes, counts, used, rows)]
        numbers = self.interner.number(cells.few.data, cells.few.bounds.take(used, axis=0))
        if len(self) > len(self.tallies):
            more = np.tile([0, _NEVER], (len(self) * 3 // 2 - len(self.tallies), 1))
            self.tallies = np.concatenate([self.tallies, more])
        if place not in self._places:
            self._places.add(place)
            _tally(numbers, used, counts, rows, place, stride, self.tallies)
        counts[used] = numbers
        _translate(cells.codes, counts, out := np.empty_like(cells.codes) if out is None else out)
        return out


@kernel
def _translate(codes: np.ndarray, numbers: np.ndarray, out: np.ndarray) -> None:
    """Look up each code's number. NumPy would first widen all the codes."""
    for row, code in enumerate(codes):
        put(out, row, at(numbers, code))


@kernel
def _count(codes: np.ndarray, counts: np.ndarray, used: np.ndarray, rows: np.ndarray) -> int:
    """Count each code. List the `used` ones with their first `rows`, and return their number."""
    found = 0
    for row, code in enumerate(codes):
        if not at(counts, code):
            used[found], rows[found], found = code, row, found + 1
        add_at(counts, code, 1)
    return found


@kernel
def _tally(
    numbers: np.ndarray,
    used: np.ndarray,
    counts: np.ndarray,
    rows: np.ndarray,
    place: int,
    stride: int,
    tallies: np.ndarray,
) -> None:
    """Add the used codes' counts to their numbers', and keep the earliest place of each."""
    for entry, number in enumerate(numbers):
        tallies[number, 0] += counts[used[entry]]
        tallies[number, 1] = min(tallies[number, 1], place + rows[entry] * stride)
