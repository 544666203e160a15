"""The count, the missing cells and the commonest values of each text column, and dates' ranges."""

import heapq
import operator
from collections import Counter
from typing import Any

import numpy as np

from harpist import Chunks, Dense, Frame, Job, Outputs, Sparse
from harpist.algorithms.moments.dates import DateRange
from harpist.algorithms.moments.marks import DOUBTFUL, marks_among_numbers
from harpist.learn.dates import Order
from harpist.learn.spelling import spelled

MOST_DISTINCT = 100_000  # A column with more is only counted, so that memory stays flat.
_COMMONEST = 3


class TextColumns:
    """Reads a table with its text columns, and watches those during one pass.

    Attributes:
        table: What to make the pass over. Its chunks' codes are those of `keys`, then of `names`.
        keys: The columns that make the groups.
        names: The other text columns. If there are any, the table can be passed over only once.
        marks: The texts that stand for a missing cell. `settle_marks` may add to them.
    """

    def __init__(self, table: Chunks[Dense | Sparse], by: list[str], order: Order | None) -> None:
        self._source, self._rows, self.marks = table, 0, table.missing_marks
        self.table, names = table.with_texts(by, "--by")
        self.keys = dict(list(names.items())[: len(by)])
        self.names = {column: names[column] for column in names if column not in self.keys}
        self._forgotten: dict[str, int] = {}  # The missing cells of columns with too many texts.
        # Among dates, or among very many texts, NA is nobody's name for a category.
        self._all_marks = self.marks | DOUBTFUL
        self._dates = {
            column: DateRange(column, order, self._all_marks)
            for column in self.names
            if table.skipped[column] == "date"
        }

    def add(self, rows: int) -> None:
        """Take note of a chunk of so many rows, whose texts have just been read."""
        self._rows += rows
        for column, names in self.names.items():
            if column in self._forgotten or len(names) > MOST_DISTINCT + len(self._all_marks):
                if column in self._dates:
                    self._dates[column].add(names)
                missing = names.take_count(self._all_marks)
                self._forgotten[column] = self._forgotten.get(column, 0) + missing

    def settle_marks(self, job: Job, gaps: np.ndarray) -> None:
        """Adopt the numbers' marks, given the missing cells of each of the table's columns."""
        if not gaps.any():
            return
        by_name = dict(zip(self.table.columns, gaps.tolist(), strict=True))
        gaps = np.array([by_name.get(column, 0) for column in self._source.columns])
        names = [
            self.names[c] for c in self.names.keys() - self._dates.keys() - self._forgotten.keys()
        ]
        self.marks |= marks_among_numbers(job, self._source, [*self.keys.values(), *names], gaps)

    def files(self, job: Job) -> Outputs:
        """Merge all workers' counts into `text_columns.csv`, if there are such columns."""
        if not self.names:
            return {}
        rows = job.allreduce(self._rows)
        found = [self._described(job, column, rows) for column in self.names]
        return {"text_columns": Frame({key: [row[key] for row in found] for key in found[0]})}

    def _described(self, job: Job, column: str, rows: int) -> dict[str, Any]:
        """Make one column's row."""
        names = self.names[column]
        counts = Counter(dict(zip(names.texts(), names.counts.tolist(), strict=True)))
        is_listed = not job.allreduce(int(column in self._forgotten))
        if is_listed:
            counts = job.allreduce(counts, operator.add) if job.size > 1 else counts
            is_listed = len(counts.keys() - self._all_marks) <= MOST_DISTINCT
            marks = self.marks if is_listed and column not in self._dates else self._all_marks
            missing = sum(counts.pop(mark, 0) for mark in marks)
        else:
            missing = sum(counts[mark] for mark in self._all_marks)
            missing = job.allreduce(missing + self._forgotten.get(column, 0))
        values = Counter[str]()
        for text, count in (
            zip(map(spelled, counts), counts.values(), strict=True) if is_listed else ()
        ):
            values[text] = values.get(text, 0) + count
        missing += values.pop("", 0)
        row = {"column": column, "count": rows - missing, "missing": missing}
        row["distinct"] = len(values) if is_listed else -1
        for rank, (text, count) in enumerate(_commonest(values), 1):
            row |= {f"value_{rank}": text, f"rows_{rank}": count}
        if dates := self._dates.get(column):
            dates.add(names)
        if self._dates:
            row["minimum"], row["maximum"] = dates.found(job) if dates else ("", "")
        return row


def _commonest(counts: Counter[str]) -> list[tuple[str, int]]:
    """List values that repeat, but none of a column such as mail addresses, where most do not."""
    once = operator.countOf(counts.values(), 1)
    first = heapq.nsmallest(
        _COMMONEST, zip(map(operator.neg, counts.values()), counts, strict=True)
    )
    repeated = [(text, -less) for less, text in first if less < -1 and 2 * once <= counts.total()]
    return [*repeated, *[("", 0)] * _COMMONEST][:_COMMONEST]
