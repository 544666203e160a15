"""Finds the category that a cell means, among those of training."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np

from harpist.io.parsing.numbers import MISSING as USUAL_MARKS
from harpist.learn.spelling import loosely, spelled
from harpist.runtime.inputs.chunks import MISSING_MARKS

MISSING, UNKNOWN = -1, -2  # In place of a category's or a class's number.


class Categories:
    """The `known` texts of a column. `loose` gives the key by which a variant is found."""

    def __init__(self, known: Sequence[str], loose: Callable[[str], str] = loosely) -> None:
        self.known, self._loose = known, loose

    def numbers(self, texts: Sequence[str], missing: Collection[str]) -> np.ndarray:
        """Number some distinct cells. A word such as NA is missing, unless training had it."""
        marks = MISSING_MARKS.union(missing, map(spelled, missing))

        def number(text: str) -> int:
            if text in self._exact and text not in marks:
                return self._exact[text]
            if text in marks or (plain := spelled(text)) in marks:
                return MISSING
            if plain in self._spelled:
                return self._spelled[plain]
            return self._loosely.get(
                self._loose(text), MISSING if plain in USUAL_MARKS else UNKNOWN
            )

        return np.fromiter(map(number, texts), np.int32, len(texts))

    def strict_numbers(
        self, texts: Sequence[str], missing: Collection[str], are_typed: bool
    ) -> np.ndarray:
        """Do the same for a model that forgives no variant.

        Cells that `are_typed`, as in a data frame, were never written, so they have no spelling of
        their own: `True` is training's `TRUE`, and 1 is its `1.0`.
        """
        marks = MISSING_MARKS.union(missing)

        def number(text: str) -> int:
            if text in marks or text in self._exact:
                return MISSING if text in marks else self._exact[text]
            if are_typed and (spelled(text) == text or ":" in text):
                return self._spelled.get(spelled(text), MISSING if text in USUAL_MARKS else UNKNOWN)
            return MISSING if text in USUAL_MARKS else UNKNOWN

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
        found: dict[str, int] = {}
        for number, key in enumerate(map(self._loose, self.known)):
            found[key] = UNKNOWN if key in found else number
        return found
