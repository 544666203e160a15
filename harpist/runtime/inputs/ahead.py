"""Reads a session's new dataset at once, in the way that its jobs are most likely to want."""

from collections import deque
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from harpist.errors import UserError
from harpist.io.data.rows import Dense, Sparse
from harpist.io.options import RatingOptions, TableOptions
from harpist.io.storage.file import File
from harpist.runtime.inputs.keeping import dataset_of, mark_as_guess
from harpist.runtime.inputs.ratings import Pairs, Ratings
from harpist.runtime.job.job import Job


def read_ahead(job: Job, files: list[File], options: dict[str, object]) -> None:
    """Parse ratings, or a table of numbers. Anything else waits for the first job that reads it."""
    from harpist.io.formats.tables.roles import named_roles
    from harpist.runtime.inputs.kinds import Kinds
    from harpist.runtime.inputs.tables import open_table, probe_table

    given: Any = SimpleNamespace(**options)
    as_table, as_ratings = TableOptions.like(given), RatingOptions.like(given)
    with suppress(UserError):  # That job reports the fault, if it is one for it.
        table = probe_table(job, files, as_table)
        roles, width = named_roles(table.names, as_ratings), len(table.names)
        if {"user", "item"} <= roles:
            kind = Ratings if "rating" in roles else Pairs
            deque(kind.stream(job, files, as_ratings).unnumbered(), maxlen=0)
        elif table.is_sparse or 2 * Kinds(job, table)(range(width)).count("number") >= width:
            deque(open_table(job, files, as_table, {Dense, Sparse}).unnumbered(), maxlen=0)
    mark_as_guess(dataset_of(files))
