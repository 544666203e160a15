"""The count, the missing cells and the commonest values of each text column."""

import operator
from collections import Counter
from typing import Any

from harpist import Frame, Job, Names, Outputs

MOST_DISTINCT = 100_000  # A column with more is only counted, so that memory stays flat.
_COMMONEST = 3


class TextColumns:
    """Watches the text columns during one pass."""

    def __init__(self, names: dict[str, Names], missing: frozenset[str]) -> None:
        self._names, self._marks, self._rows = names, missing, 0
        self.has_columns = bool(names)  # Then the table can be passed over only once.
        self._forgotten: dict[str, int] = {}  # The missing cells of columns with too many texts.

    def add(self, rows: int) -> None:
        """Take note of a chunk of so many rows, whose texts have just been read."""
        self._rows += rows
        for column, names in self._names.items():
            if column in self._forgotten or len(names) > MOST_DISTINCT + len(self._marks):
                missing = names.take_count(self._marks)
                self._forgotten[column] = self._forgotten.get(column, 0) + missing

    def files(self, job: Job) -> Outputs:
        """Merge all workers' counts into `text_columns.csv`, if there are such columns."""
        if not self._names:
            return {}
        rows = job.allreduce(self._rows)
        found = [self._described(job, column, rows) for column in self._names]
        return {"text_columns": Frame({key: [row[key] for row in found] for key in found[0]})}

    def _described(self, job: Job, column: str, rows: int) -> dict[str, Any]:
        """Make one column's row."""
        names = self._names[column]
        counts = Counter(dict(zip(names.texts(), names.counts.tolist(), strict=True)))
        missing = self._forgotten.get(column, 0) + sum(counts.pop(mark, 0) for mark in self._marks)
        missing, overflows = job.allreduce((missing, int(column in self._forgotten)))
        counts = Counter() if overflows else job.allreduce(counts, operator.add)
        is_listed = not overflows and len(counts) <= MOST_DISTINCT
        row = {"column": column, "count": rows - missing, "missing": missing}
        row["distinct"] = len(counts) if is_listed else -1
        best = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])) if is_listed else []
        for rank, (text, count) in enumerate([*best, *[("", 0)] * _COMMONEST][:_COMMONEST], 1):
            row |= {f"value_{rank}": text, f"rows_{rank}": count}
        return row
