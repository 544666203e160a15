"""What a model predicts: one or more numbers, or a class."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harpist.errors import UserError, listing
from harpist.learn.doubts import doubt
from harpist.learn.encoder.categories import MISSING, UNKNOWN, Categories
from harpist.learn.spelling import loosely
from harpist.text.spelling import quoted

Label = str | float


@dataclass(frozen=True)
class Target:
    """The columns that a model predicts.

    Attributes:
        columns: Their names. There are several only for numbers.
        classes: The classes in ascending order, as texts or numbers. None for numbers.
        is_text: Whether the column is read as text.
    """

    columns: list[str]
    classes: list[Label] | None = None
    is_text: bool = False

    @cached_property
    def labels(self) -> np.ndarray:
        """The classes as an array, which their numbers index."""
        classes = self.classes or []
        return np.array(classes, object if any(isinstance(c, str) for c in classes) else None)

    def find(self, label: str, flag: str) -> int:
        """Find the class that a user has named, or raise `UserError`.

        Args:
            label: The class.
            flag: The option that named it, for the message.

        Returns:
            Its number.
        """
        if (number := int(self._lookup.numbers([str(label)], ())[0])) < 0:
            raise UserError(f"{flag}: there is no class {quoted(label)}. {self._known}")
        return number

    def of_texts(
        self, texts: Sequence[str], codes: np.ndarray, missing: Collection[str]
    ) -> np.ndarray:
        """Number the classes of rows whose target is text.

        Args:
            texts: The distinct cells.
            codes: Each row's position among them.
            missing: More spellings of a missing cell.

        Returns:
            Rows x 1, with NaN for a missing label, and a negative number for one that is unknown.
        """
        numbers = self._lookup.numbers(texts, missing)[codes]
        unknown = codes[numbers == UNKNOWN]
        self._doubt(len(unknown), [texts[code] for code in np.unique(unknown)])
        return np.where(numbers == MISSING, np.nan, numbers)[:, None]

    def of_numbers(self, values: np.ndarray) -> np.ndarray:
        """Number the classes of rows whose target is a number. Without classes, nothing changes.

        Args:
            values: Rows x targets.

        Returns:
            As for `of_texts`.
        """
        if self.classes is None:
            return values
        numbers = np.searchsorted(self.labels, values).clip(max=len(self.classes) - 1)
        is_missing = np.isnan(values)
        is_unknown = (self.labels[numbers] != values) & ~is_missing
        self._doubt(is_unknown.sum(), [*map(as_label, np.unique(values[is_unknown]).tolist())])
        return np.where(is_missing, np.nan, np.where(is_unknown, UNKNOWN, numbers))

    @cached_property
    def _lookup(self) -> Categories:
        """The classes as texts. Some files end each label with a full stop."""
        return Categories([*map(str, self.classes or ())], lambda text: loosely(text).rstrip("."))

    @property
    def _known(self) -> str:
        """A sentence that lists the classes."""
        return f"Training had {listing([*map(quoted, self.classes or ())], 5)}."

    def _doubt(self, rows: int, labels: Sequence[Label]) -> None:
        """Tell of labels that training did not have."""
        if rows:
            effect = f"They count as wrongly predicted. {self._known}"
            doubt("Rows with a label that training never saw", rows, effect, examples=labels)


def as_label(value: float) -> Label:
    """Turn a target's number into a class, which is an int if it is whole."""
    return int(value) if value % 1 == 0 and abs(value) < 2**53 else value
