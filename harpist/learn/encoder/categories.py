"""Finds the category that a cell means, among those of training."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np

from harpist.io.parsing.numbers import MISSING as USUAL_MARKS
from harpist.learn.spelling import loosely, spelled
from harpist.runtime.inputs.chunks import MISSING_MARKS

MISSING, UNKNOWN = -1, -2  # In place of a category's or a class's number.


class Categories:
    """The `known` texts of a column. `loose` gives the key of a last try, if there is to be one."""

    def __init__(self, known: Sequence[str], loose: Callable[[str], str] | None = loosely) -> None:
        self.known, self._loose = known, loose

    def numbers(self, texts: Sequence[str], missing: Collection[str]) -> np.ndarray:
        """Number some distinct cells. A word such as NA is missing, unless training had it."""
        marks = MISSING_MARKS.union(missing, map(spelled, missing))

        def number(text: str) -> int:
            if text in marks:
                return MISSING
            if (found := self._exact.get(text)) is not None:
                return found
            if (plain := spelled(text)) in marks:
                return MISSING
            if plain in self._spelled or plain in USUAL_MARKS:
                return self._spelled.get(plain, MISSING)
            return self._loosely.get(self._loose(text), UNKNOWN) if self._loose else UNKNOWN

        return np.fromiter(map(number, texts), np.int32, len(texts))

    @cached_property
    def _exact(self) -> dict[str, int]:
        """The number of each known text."""
        return {text: number for number, text in enumerate(self.known)}

    @cached_property
    def _spelled(self) -> dict[str, int]:
        """The same by their one spelling."""
        return {spelled(text): number for number, text in enumerate(self.known)}

    @cached_property
    def _loosely(self) -> dict[str, int]:
        """The same by their loose keys. A key that several have means none of them."""
        assert self._loose
        found: dict[str, int] = {}
        for number, key in enumerate(map(self._loose, self.known)):
            found[key] = UNKNOWN if key in found else number
        return found
