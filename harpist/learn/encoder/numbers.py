"""Takes the numeric columns of new rows as training read its own, and looks them over."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np

from harpist.errors import UserError
from harpist.io.data.columns import NumberedColumns
from harpist.io.data.given import Given
from harpist.io.data.rows import Matrix, widened
from harpist.io.parsing.numbers import Notation
from harpist.learn.doubts import doubt
from harpist.learn.encoder.target import as_label

FAR = 3  # A value is far outside a range if it lies so many times its length beyond an end,
_TINY = 20  # or is positive and so many times smaller than the least, which is positive too.
_SHIFTED, _BATCH = 10, 256  # Or the median of a batch's first rows is so many times the mean.
FAR_VALUES, FAR_ADVICE = "Values far outside the range of training", "Are they in the same units?"
_GAPS, _FILLED = "Missing numeric cells", "Each counts as its column's mean in training."
KEPT_GAPS = "The model takes them as missing."


@dataclass(frozen=True)
class Numbers:
    """A model's numeric columns, and how they were written in training."""

    names: Sequence[str]
    ranges: np.ndarray | None = None  # Three rows: each column's least, greatest and mean value.
    unused: Sequence[str] = ()  # Those that were constant or blank. New rows need not have them.
    ticks: Sequence[str] = ()  # Those that held one number or nothing. A blank is 0 in them.
    missing: Sequence[str] = ()  # What --missing named.
    decimal: str = "."
    units: Mapping[str, str] | None = field(default_factory=dict)  # None if they are not known.
    first_index: int | None = None  # Of LIBSVM.
    indices: Sequence[int] | None = None  # Those that --columns picked from a sparse table.
    keeps_gaps: bool = False  # Whether the model has a rule of its own for a missing cell.

    @cached_property
    def is_used(self) -> np.ndarray:
        """Mark the columns that new rows must have."""
        unused = {*self.unused}
        return np.array([name not in unused for name in self.names] if unused else True)

    @cached_property
    def used(self) -> Sequence[str]:
        """The names of those columns."""
        return [*compress(self.names, self.is_used)] if self.unused else self.names

    def of(self, given: Given) -> Matrix:
        """Take the columns from rows that a user gave, with NaN for missing cells."""
        if given.is_sparse and self.indices:
            values = given.numbers(NumberedColumns(max(self.indices) + 1))[:, self.indices]
        elif given.is_sparse:
            values = given.numbers(NumberedColumns(max(len(self.names), given.matrix.shape[1])))
        else:
            values = given.numbers(self.used, self.decimal, self.missing)
        if self.marks and not given.parsed:  # A reader has taken out those that it was given.
            cells = values.data if given.is_sparse else values
            cells[np.isin(cells, self.marks)] = np.nan
        return self.checked(values, given.units)

    def are_beyond_doubt(self, rows: np.ndarray) -> bool:
        """Tell quickly, of a few rows of all the columns, that `of` would do and say nothing."""
        if self.ranges is None or self.units or self.marks or len(rows) >= _SHIFTED:
            return False
        least, most = self._bounds
        return np.count_nonzero((rows >= least) & (rows <= most)) == rows.size

    def checked(self, values: Matrix, units: Mapping[str, str]) -> Matrix:
        """Look over the `used` columns of new rows, and return all columns."""
        effect = KEPT_GAPS if self.keeps_gaps else _FILLED
        if not isinstance(values, np.ndarray):
            doubt(_GAPS, np.isnan(values.data).sum(), effect)
            return self._fitted(values)
        if self.unused:
            values, used = np.full((len(values), len(self.names)), np.nan), values
            values[:, self.is_used] = used
        self._check_units(values, units)
        gaps = np.isnan(values)
        for column in np.flatnonzero(gaps.any(axis=0) & self.is_used).tolist():
            if self.names[column] not in self.ticks:
                doubt(_GAPS, gaps[:, column].sum(), effect, column=self.names[column])
        if self.ranges is not None:
            self._doubt_far(values, *self.ranges)
        return values

    @cached_property
    def marks(self) -> list[float]:
        """The numbers that stand for a missing cell, also as a float32 holds them."""
        marks = Notation(self.decimal, frozenset(self.missing)).missing_numbers
        with np.errstate(over="ignore"):
            return [*marks, *np.array(marks, np.float32).tolist()]

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's values that are not far outside training's. An unused one has NaN."""
        assert self.ranges is not None
        low, high, _ = self.ranges
        margin = FAR * (high - low)
        least = np.where(low > 0, np.maximum(low - margin, low / _TINY), low - margin)
        return least, high + margin

    def _fitted(self, values: Matrix) -> Matrix:
        """Give sparse rows the width of training."""
        width = len(self.names)
        if values.shape[1] <= width:
            return widened(values, width)
        beyond = values.indices[values.indices >= width] + (self.first_index or 0)
        what, first = "Entries at an index past those of training", np.unique(beyond)[:6].tolist()
        doubt(what, len(beyond), "They add nothing.", examples=first)
        return values[:, :width]

    def _check_units(self, values: np.ndarray, units: Mapping[str, str]) -> None:
        """Refuse per cents beside fractions, and one currency in place of another."""
        if self.units is None:
            return
        for name in {*units, *self.units}.intersection(self.used):
            then, now = self.units.get(name, ""), units.get(name, "")
            if now and now != then and (then or now == "%"):
                raise UserError(
                    f"column {name!r} is written with {now}, but in training with "
                    f"{then or 'plain numbers, where 10% may have been 0.1 or 10'}. "
                    "Write it as it was in training."
                )
            if then == "%" and not now and self.ranges is not None:
                column = self.names.index(name)
                (low, high, _), cells = self.ranges[:, column], values[:, column]
                is_fraction = (cells != 0) & (abs(cells) <= 1)
                if (is_fraction & ((cells < low) | (cells > high))).any():
                    raise UserError(
                        f"column {name!r} holds fractions such as {cells[is_fraction][0]:g}, but "
                        "training had per cents, where 10% counts as 10. Write them with a %."
                    )
                what = "Cells of at most 1 where training had per cents"
                doubt(what, is_fraction.sum(), "0.1 counts as 0.1%, not as 10%.", column=name)

    def _doubt_far(
        self, values: np.ndarray, low: np.ndarray, high: np.ndarray, mean: np.ndarray
    ) -> None:
        """Tell of values that suggest another unit than training's."""
        least, most = self._bounds
        is_far = (values > most) | ((values < least) & ((values != 0) | (low > FAR * (high - low))))
        if len(values) >= _SHIFTED:  # One large value in training must not hide a change of units.
            is_shifted = (low >= 0) & ((values[:_BATCH] > _SHIFTED * mean).mean(axis=0) > 0.5)
            is_far |= is_shifted & (values > high) if is_shifted.any() else False
        for column in np.flatnonzero(is_far.any(axis=0)).tolist():
            far = values[is_far[:, column], column]
            doubt(
                FAR_VALUES,
                len(far),
                FAR_ADVICE,
                column=self.names[column],
                examples=map(as_label, np.unique(far)[:100].tolist()),
            )
