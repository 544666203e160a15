"""Documents grouped by a column's values or months, and each group's shares of the topics."""

from __future__ import annotations

import operator
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np

from harpist.errors import UserError
from harpist.io.data.frame import Frame
from harpist.io.storage.file import File
from harpist.learn.dates import date_order, date_seconds, telling_dates
from harpist.learn.spelling import spelled
from harpist.runtime.inputs.documents import Documents
from harpist.runtime.job.job import Job
from harpist.runtime.result import Result
from harpist.text.options import CorpusOptions
from harpist.text.spelling import quoted

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_FIRST_CELLS, _SHOWN_GROUPS = 200, 24
_MANY, _NEARLY_ALL = 1000, 0.9  # So many groups, for this share of the documents, are no groups.
_PERIOD = re.compile(r"\d{4}[- ]?[QW]\d\d?", re.IGNORECASE)  # A quarter or a week stays as it is.
_UNIX_TIME = re.compile(r"1\d{9}(\d{3}|\.\d+)?")  # In seconds or milliseconds.
_NAMED_LIKE_TIME = re.compile(r"time|date|created|opened|(_at|At|\bts)$", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class GroupOptions(CorpusOptions):
    """The text options, and a column to group the documents by.

    Attributes:
        by: That column. Dates are grouped by month.
        date_order: Whether the day or the month comes first in a date like 01/02/2024.
    """

    by: Annotated[
        str | None, "a column: write the shares for each of its values, or each month of its dates"
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, "whether the day or the month comes first in 01/02/2024"
    ] = None

    def with_column_kept(self, job: Job, files: list[File]) -> Self:
        """Add the column `by` to those that are kept. All workers must call this together.

        Args:
            job: The running job.
            files: The documents' files, which must have that column, or none to check nothing.

        Returns:
            The options to read with.
        """
        if not self.by or self.by in (self.keep_columns or ()):
            return self
        try:
            if files:
                Documents(job, files, replace(self, keep_columns=[self.by]))
        except UserError as error:  # It is to name the flag that the user gave.
            raise UserError(str(error).replace("--keep-columns", "--by")) from None
        return replace(self, keep_columns=[*(self.keep_columns or ()), self.by])


@dataclass(frozen=True)
class Groups:
    """The groups of all workers' documents.

    Attributes:
        column: The column that they come from.
        by_month: Whether it holds dates.
        names: The groups: months and numbers ascending, or else the largest first. A blank name,
            for the documents without a value, comes last.
        members: For each of this worker's documents, its group's place in `names`.
    """

    column: str
    by_month: bool
    names: list[str]
    members: np.ndarray

    @staticmethod
    def of(job: Job, documents: Frame, options: GroupOptions) -> Groups:
        """Group the documents, and say how. All workers must call this together.

        Args:
            job: The running job.
            documents: This worker's ids and kept columns, with their row ids as its `order`.
            options: What the user asked for.

        Returns:
            The groups.
        """
        from harpist.io.parsing.numbers import MISSING  # A launcher imports no kernel.

        column, missing = str(options.by), MISSING.union(options.missing or ())
        if column not in documents.columns:
            raise UserError(f"--by: the input has no column {column!r}")
        given = documents[column].tolist()
        spellings = {c: "" if str(c).strip() in missing else spelled(str(c)) for c in {*given}}
        cells = [spellings[cell] for cell in given]
        first = [*zip(np.asarray(documents.order).tolist(), cells, strict=True)]
        first = sorted(job.allreduce([p for p in first if p[1]][:_FIRST_CELLS], operator.add))
        months = _months(job, cells, [cell for _, cell in first[:_FIRST_CELLS]], options)
        cells = cells if months is None else months
        sizes = job.allreduce(Counter(cells), operator.add)
        blank, by_month = sizes.pop("", 0), months is not None
        if not sizes or len(sizes) > max(_MANY, _NEARLY_ALL * sizes.total()):
            why = "has another value for nearly every document" if sizes else "is blank throughout"
            raise UserError(f"--by: column {quoted(column)} {why}. It takes categories or dates.")
        job.note(
            f"{'Months' if by_month else 'Groups'} in column {quoted(column)}: {len(sizes):,}."
            + f" Documents without one: {blank:,}. They form a blank group." * bool(blank)
        )
        names = _ordered(sizes) + [""] * bool(blank)
        places = {name: place for place, name in enumerate(names)}
        return Groups(column, by_month, names, np.array([places[c] for c in cells], np.int32))

    @staticmethod
    def saved_in(job: Job, result: Result, documents: Frame) -> Groups | None:
        """Group a result's documents again, as its own job did. All workers must call this.

        Args:
            job: The running job.
            result: The earlier result.
            documents: This worker's rows of its `documents`.

        Returns:
            The groups, or None if that job had none.
        """
        if "grouping" not in result:
            return None
        column, options = result["grouping"]["column"], result.options
        cells = documents[kept if (kept := f"{column}_kept") in documents.columns else column]
        table = Frame({column: cells}, job.scan(len(cells)) + np.arange(len(cells)))
        again = GroupOptions(
            by=column, date_order=options["date_order"], missing=options["missing"]
        )
        return Groups.of(job, table, again)

    def shares(self, job: Job, weights: csr_array, name: str) -> dict[str, object]:
        """Average the documents' shares in each group, and show the largest. All workers must call.

        Args:
            job: The running job.
            weights: This worker's documents x topics or clusters. Each row is scaled to sum to 1,
                and an empty one counts for -1.
            name: What a column is called, such as `topic`.

        Returns:
            The file `by_group`, with `group`, that name, `share` and `group_size` for each share
            above 0, and `grouping`, a dict of `column` and `by_month`.
        """
        from scipy.sparse import csr_array, hstack

        totals, count = weights.sum(axis=1, dtype=np.float64), len(self.names)
        places = self.members, np.arange(len(totals))
        parts = csr_array((1 / np.where(totals > 0, totals, 1), places), (count, len(totals)))
        empty = csr_array(np.bincount(self.members, totals == 0, count)[:, None])
        sums = job.allreduce(hstack([empty, parts @ weights], "csr"), operator.add)
        sizes = job.allreduce(np.bincount(self.members, minlength=count))
        sums.sort_indices()
        groups = np.repeat(np.arange(count), np.diff(sums.indptr))
        shares = (sums.data / sizes[groups]).round(12)
        columns = {"group": np.array(self.names, object)[groups], name: sums.indices - 1}
        columns |= {"share": shares, "group_size": sizes[groups]}
        table, rounded = Frame(columns), Frame(columns | {"share": shares.round(3)})
        largest = rounded[np.lexsort((-shares, groups))[sums.indptr[:-1]]]
        job.show(f"The largest {name} of each {'month' if self.by_month else 'group'}:")
        job.show(largest[-_SHOWN_GROUPS:] if self.by_month else largest[:_SHOWN_GROUPS])
        if count > _SHOWN_GROUPS:
            job.show(f"... and {count - _SHOWN_GROUPS:,} more in by_group.csv")
        return {"by_group": table, "grouping": {"column": self.column, "by_month": self.by_month}}


def _months(
    job: Job, cells: list[str], first: list[str], options: GroupOptions
) -> list[str] | None:
    """Give each cell's month, blank if it has none. It is None unless the `first` are dates."""
    from harpist.io.formats.tables.base import kind_of_cells
    from harpist.learn.roles.guessing import guessed

    column, distinct = str(options.by), [*{*cells}]
    if not first or all(map(_PERIOD.fullmatch, first)):
        return None
    if _NAMED_LIKE_TIME.search(column) and all(map(_UNIX_TIME.fullmatch, first)):
        seconds = np.array([c[:10] if _UNIX_TIME.fullmatch(c) else "nan" for c in distinct], float)
    elif guessed(column, kind_of_cells(first), first, False, False).role == "date":
        telling = job.allreduce(telling_dates(distinct), operator.or_)
        seconds = date_seconds(distinct, options.date_order or date_order(telling, column))
    else:
        return None
    months = np.nan_to_num(seconds).astype("datetime64[s]").astype("datetime64[M]").astype(str)
    found = dict(zip(distinct, np.where(np.isnan(seconds), "", months).tolist(), strict=True))
    return [found[cell] for cell in cells]


def _ordered(sizes: Counter[str]) -> list[str]:
    """Sort names by the numbers in them if all start with one, or else from the largest group."""
    if all(re.match(r"\d", name) for name in sizes):
        return sorted(sizes, key=lambda n: ([*map(int, re.findall(r"\d{1,99}", n))], n))
    return sorted(sizes, key=lambda name: (-sizes[name], name))
