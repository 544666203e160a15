"""Encodes the columns that are read as text: categories, dates, durations and prose."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from harpist.errors import UserError
from harpist.io.data.rows import Matrix
from harpist.io.parsing.numbers import MISSING as USUAL_MARKS
from harpist.io.parsing.numbers import Notation
from harpist.learn.dates import Order, date_seconds, duration_seconds
from harpist.learn.doubts import doubt
from harpist.learn.encoder.categories import MISSING, UNKNOWN
from harpist.learn.encoder.features import Features
from harpist.learn.encoder.numbers import FAR_ADVICE, FAR_VALUES, KEPT_GAPS
from harpist.learn.encoder.seasons import years
from harpist.learn.encoder.texts import Texts
from harpist.text.spelling import quoted
from harpist.text.weighting import tf_idf

if TYPE_CHECKING:
    from scipy.sparse import csr_array

UNKNOWN_CATEGORIES = "Cells of a category that training did not have"
_GAPS = "Missing text cells", "Missing dates or durations"
# What becomes of such cells in a model that has rules of its own for them.
_KEPT = dict.fromkeys(_GAPS, KEPT_GAPS) | {UNKNOWN_CATEGORIES: "The model knows nothing of them."}
# Programs write these for "no date": days such as 0001-01-01 and 9999-12-31, or their own day 0.
FIRST_DAY, LAST_DAY, *ZERO_DAYS = np.array(
    ["1000-01-01", "2900-01-01", "1753-01-01", "1899-12-30", "1900-01-01"], "datetime64[s]"
).astype(float)


class Translator:
    """Encodes the distinct `texts` of each of the `columns` once, for all rows that have them."""

    def __init__(
        self,
        columns: Texts,
        means: np.ndarray,
        texts: Sequence[Sequence[str]],
        missing: Collection[str],
        are_typed: bool = False,
    ) -> None:
        self._columns, self._means = columns, means
        self._texts = dict(zip(columns.names, texts, strict=True))
        self._numbers = {n: times_of(self._texts[n], n, missing) for n in columns.durations}
        self._categories = [
            (name, columns.numbers(name, self._texts[name], missing, are_typed))
            for name in columns.categories
        ]
        for name, rule in columns.dates.items():
            seconds = times_of(self._texts[name], name, missing, True, rule.order)
            self._numbers[name] = years(seconds)
            self._categories += [(name, numbers) for numbers in rule.numbers(seconds)]
        self._words: dict[str, csr_array] = {}
        for name in columns.prose:
            assert columns.words is not None and columns.rarity is not None
            self._words[name] = tf_idf(
                columns.words.counts_of(list(self._texts[name])), columns.rarity
            )

    def features(self, numbers: Matrix, codes: Sequence[np.ndarray]) -> Features:
        """Encode rows, from their numeric columns and the codes of each of the other columns."""
        coded = dict(zip(self._texts, codes, strict=True))
        if self._numbers:
            numbers = np.column_stack([numbers, *(it[coded[n]] for n, it in self._numbers.items())])
        categories = np.empty((numbers.shape[0], len(self._categories)), np.int32)
        for place, (name, known) in enumerate(self._categories):
            categories[:, place] = known[coded[name]]
        words = None
        if self._words:
            from scipy.sparse import hstack

            words = hstack([weights[coded[name]] for name, weights in self._words.items()], "csr")
        return Features(numbers, categories, words, self._means, self._columns.sizes)

    def doubt(self, codes: Sequence[np.ndarray], are_new: bool, keeps_gaps: bool) -> None:
        """Tell of the cells in these rows that add nothing: in training, only of missing ones."""
        coded = dict(zip(self._texts, codes, strict=True))

        def tell(
            what: str, name: str, is_so: np.ndarray, effect: str = "They add nothing."
        ) -> None:
            if is_so.any() and len(found := coded[name][is_so[coded[name]]]):
                examples = (
                    [] if name in self._words else [self._texts[name][c] for c in np.unique(found)]
                )
                effect = _KEPT.get(what, effect) if keeps_gaps else effect
                doubt(what, len(found), effect, column=name, examples=examples)

        for name, known in self._categories[: len(self._columns.categories)]:
            tell(_GAPS[0], name, known == MISSING)
            tell(UNKNOWN_CATEGORIES, name, (known == UNKNOWN) & are_new)
        for name, values in self._numbers.items():
            tell(
                _GAPS[1],
                name,
                np.isnan(values),
                "Each counts as the mean in training.",
            )
            low, high = self._columns.ranges.get(name, (-np.inf, np.inf))
            tell(FAR_VALUES, name, (values < low) | (values > high), FAR_ADVICE)
        for name, weights in self._words.items():
            tell("Texts with no known word", name, (np.diff(weights.indptr) == 0) & are_new)


def times_of(
    texts: Sequence[str],
    column: str,
    missing: Collection[str],
    are_dates: bool = False,
    order: Order | None = None,
) -> np.ndarray:
    """Read distinct dates or durations as seconds, or raise `UserError` for another text."""
    seconds = date_seconds(texts, order) if are_dates else duration_seconds(texts)
    notation = Notation(".", USUAL_MARKS.union(missing))
    if missing:
        seconds[np.isin(np.array(texts, object), list(missing))] = np.nan
    if wrong := [
        texts[n]
        for n in np.flatnonzero(np.isnan(seconds)).tolist()
        if not notation.is_missing(texts[n])
    ]:
        advice = f"Write it like {'2024-01-31' if are_dates else '1:30:00'}"
        if are_dates and not order and not np.isnan(date_seconds([min(wrong)], "dmy")[0]):
            raise UserError(
                f"in column {column!r}, day and month could be swapped in {quoted(min(wrong))}. "
                f"{advice}, or train with --date-order."
            )
        raise UserError(
            f"column {column!r} holds {quoted(min(wrong))}, which is no "
            f"{'date' if are_dates else 'duration'} that can be read. {advice}, or pass it "
            "to --missing. In training, --categories takes the column's values as they are."
        )
    if are_dates:
        is_far = (seconds < FIRST_DAY) | (seconds > LAST_DAY)
        seconds[is_far | np.isin(seconds, ZERO_DAYS)] = np.nan
    return seconds
