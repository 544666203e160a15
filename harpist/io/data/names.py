"""The distinct texts of a column, such as ids or categories, as one worker meets them."""

import numpy as np

from harpist.io.parsing.cells import Cells
from harpist.kernels import kernel
from harpist.kernels.interner import Interner
from harpist.kernels.words import add_at, at, put

_NEVER = np.iinfo(np.int64).max


class Names:
    """A text's code is its position here. `Numbering` gives one that all workers share."""

    def __init__(self) -> None:
        self._interner = Interner()
        self._tallies = np.empty((0, 2), np.int64)  # A code's count, and its first place.
        self._places: set[int] = set()

    def __len__(self) -> int:
        return len(self._interner)

    @property
    def counts(self) -> np.ndarray:
        """How often this worker has met each."""
        return self._tallies[: len(self), 0]

    def texts(self) -> list[str]:
        return self._cells().texts()

    def _cells(self) -> Cells:
        return Cells(*self._interner.bounded())

    def _code(self, cells: Cells, place: int) -> np.ndarray:
        """The codes of a block that starts at this place in the input, perhaps read before."""
        codes = self._interner.number(cells.data, cells.bounds)
        if len(self) > len(self._tallies):
            more = np.tile([0, _NEVER], (len(self) * 3 // 2 - len(self._tallies), 1))
            self._tallies = np.concatenate([self._tallies, more])
        if place not in self._places:
            self._places.add(place)
            _tally(codes, place, self._tallies)
        return codes


@kernel
def _tally(codes: np.ndarray, place: int, tallies: np.ndarray) -> None:
    for row, code in enumerate(codes):
        add_at(tallies, 2 * code, 1)
        put(tallies, 2 * code + 1, min(at(tallies, 2 * code + 1), place + row))
