"""Decides whether a text such as NA is a value, like Namibia's code, or a missing cell."""

import operator
from collections.abc import Iterable

import numpy as np

from harpist import Chunks, Dense, Job, Names, Sparse

DOUBTFUL = frozenset(
    form
    for word in ("na", "n/a", "n.a.", "n.d.", "k.a.", "null", "none", "nan")
    for form in (word, word.upper(), word.capitalize())
)
_MOST_COLUMNS, _MOST_TEXTS = 4, 100_000  # To look at, and to hold of each.


def marks_among_numbers(
    job: Job, table: Chunks[Dense | Sparse], names: Iterable[Names], gaps: np.ndarray
) -> set[str]:
    """Find the doubtful texts in `names` by which the table's numbers mark their missing cells.

    `gaps` counts those cells by column. The columns with the most are read again, as text.
    """
    mine = {text for each in names for text in DOUBTFUL.intersection(each.texts())}
    wanted, found = job.allreduce(mine, operator.or_), set[str]()
    most = [n for n in np.argsort(-gaps, kind="stable")[:_MOST_COLUMNS] if gaps[n]]
    if not (wanted and most):
        return found
    again, columns = table.with_texts([table.columns[n] for n in most])

    def look(fewest: int) -> None:
        for place, each in enumerate(columns.values()):
            if len(each) >= fewest:
                if place < len(most) and found != wanted:
                    found.update(wanted.intersection(each.texts()))
                each.take_count(())

    for _ in again.unnumbered():
        look(_MOST_TEXTS)
    look(1)
    if found := job.allreduce(found, operator.or_):
        from harpist.text import quoted

        marks = " and ".join(map(quoted, sorted(found)))
        job.note(f"The numbers mark a missing cell by {marks}, so in text that is missing too.")
    return found
