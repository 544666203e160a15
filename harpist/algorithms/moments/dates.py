"""The earliest and the latest of a column's dates."""

import operator
from collections.abc import Set

import numpy as np

from harpist import Job, Names, UserError
from harpist.learn.dates import Order, date_order, date_seconds, telling_dates
from harpist.learn.iso_dates import without_inner_dates


class DateRange:
    """Follows the range under each order of day and month, until all dates tell which is right."""

    def __init__(self, column: str, order: Order | None, marks: Set[str]) -> None:
        self._column, self._order, self._marks = column, order, marks
        orders: list[Order] = [order] if order else ["dmy", "mdy"]
        self._ends: dict[Order, list[float]] = {each: [] for each in orders}
        self._others = dict.fromkeys(orders, 0)  # The cells that are no date.
        self._telling: set[str] = set()

    def add(self, names: Names) -> None:
        """Take in the texts that this worker has read, before they are forgotten."""
        texts, counts = without_inner_dates(names)
        if not self._marks.isdisjoint(texts):
            counts = counts[[text not in self._marks for text in texts]]
            texts = [text for text in texts if text not in self._marks]
        self._telling |= (telling := telling_dates(texts))
        seconds = None
        for order in self._ends:
            seconds = date_seconds(texts, order) if telling or seconds is None else seconds
            self._others[order] += int(counts[np.isnan(seconds)].sum())
            if len(dates := seconds[~np.isnan(seconds)]):
                self._ends[order] += [dates.min(), dates.max()]

    def found(self, job: Job) -> tuple[str, str]:
        """Spell the first and last of all workers' dates, or blanks if they cannot be known."""
        telling = job.allreduce(self._telling, operator.or_)
        try:
            order = self._order or date_order(sorted(telling), self._column) or "dmy"
        except UserError as error:
            job.note(f"No range of dates is given: {error}")
            return "", ""
        if others := job.allreduce(self._others[order]):
            from harpist.text import quoted

            job.note(
                f"Cells of {quoted(self._column)} that are no date, and so no part of its range: "
                f"{others:,}."
            )
        if not (ends := job.allreduce(self._ends[order], operator.add)):
            return "", ""
        moments = np.array([min(ends), max(ends)]).astype("datetime64[s]")
        first, last = (str(each).removesuffix("T00:00:00").replace("T", " ") for each in moments)
        return first, last
