"""Notes on columns that were probably not meant as the features that they became."""

import re
import shlex

import numpy as np

from harpist import Job
from harpist.algorithms.sgd.linear.columns import Source

_PROSE_WORDS = 4  # On average, in the cells of a column that is taken for prose.
_ID_NAME = re.compile(r"(.*[ _.-])?(id|Id|ID)|.*[a-z](Id|ID)")


def advise_on_prose(job: Job, names: list[str], categories: list[list[str]], rows: int) -> None:
    """Note the text columns whose cells mostly differ, and have several words."""
    for name, texts in zip(names, categories, strict=True):
        some = texts[:: 1 + len(texts) // 1000]
        if 2 * len(texts) > rows and np.mean([len(t.split()) for t in some]) >= _PROSE_WORDS:
            job.note(
                f"Column {name!r} looks like prose, but each whole text was taken as a category. "
                f"To learn from its words, pass --text-column {shlex.quote(name)}."
            )


def warn_of_ids(
    job: Job, source: Source, statistics: dict[str, np.ndarray], distinct: list[int], rows: int
) -> None:
    """Note columns that look like ids: nearly unique texts, row numbers, or names such as id."""
    counts_rows = (statistics["maximum"] - statistics["minimum"] == rows - 1) & np.isclose(
        statistics["variance"], rows * (rows + 1) / 12, rtol=1e-9
    )
    numbers = zip(source.columns.numbers, counts_rows, strict=False)
    suspects = [
        name for name, counts in numbers if (counts and rows >= 20) or _ID_NAME.fullmatch(name)
    ]
    suspects += [
        name
        for name, n in zip(source.columns.texts, distinct, strict=True)
        if n > max(20, 0.9 * rows)
    ]
    for name in suspects[:10]:
        job.note(
            f"Column {name!r} looks like an id. To leave it out, see --id-column and --exclude."
        )
