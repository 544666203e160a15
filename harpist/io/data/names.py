"""The distinct texts of a column, such as ids or categories, as one worker meets them."""

from collections.abc import Iterable

import numpy as np

from harpist.io.parsing.cells import Cells
from harpist.kernels import kernel
from harpist.kernels.interner import Interner
from harpist.kernels.words import add_at, at, put

_NEVER = np.iinfo(np.int64).max


class Names:
    """The distinct texts that this worker has read from a column. It is empty until they are read.

    A text's code is its position here, and `len(names)` is the number of codes. Codes differ from
    worker to worker; `Numbering` gives numbers that all workers share.
    """

    def __init__(self) -> None:
        self.encoder = Encoder()  # For the framework. It is no part of the public API.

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

    def encode(self, cells: Cells, place: int) -> np.ndarray:
        """Return the codes of a block at this place in the input. A block is counted only once."""
        codes = self.interner.number(cells.data, cells.bounds)
        if len(self) > len(self.tallies):
            more = np.tile([0, _NEVER], (len(self) * 3 // 2 - len(self.tallies), 1))
            self.tallies = np.concatenate([self.tallies, more])
        if place not in self._places:
            self._places.add(place)
            _tally(codes, place, self.tallies)
        return codes


@kernel
def _tally(codes: np.ndarray, place: int, tallies: np.ndarray) -> None:
    """Count each code, and keep the earliest place at which it occurs."""
    for row, code in enumerate(codes):
        add_at(tallies, 2 * code, 1)
        put(tallies, 2 * code + 1, min(at(tallies, 2 * code + 1), place + row))
