"""Reads a session's new dataset at once, in the way that its jobs are most likely to want."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from typing import Any

from harpist.errors import UserError
from harpist.io.data.rows import Dense, Sparse
from harpist.io.options import RatingOptions, TableOptions
from harpist.io.storage.file import File
from harpist.runtime.inputs.keeping import guessing
from harpist.runtime.inputs.ratings import Pairs, Ratings
from harpist.runtime.job.job import Job


def read_ahead(job: Job, files: list[File], options: dict[str, object]) -> None:
    """Parse ratings, or a table of numbers. Anything else waits for the first job that reads it."""
    from harpist.io.formats.tables.roles import named_roles
    from harpist.runtime.inputs.kinds import Kinds
    from harpist.runtime.inputs.tables import open_table, probe_table

    def given(kind: type) -> dict[str, Any]:
        return {field.name: options[field.name] for field in fields(kind) if field.name in options}

    as_table, as_ratings = (
        TableOptions(**given(TableOptions)),
        RatingOptions(**given(RatingOptions)),
    )
    chunks: Iterator[object]
    with guessing(), suppress(UserError):  # That job reports the fault, if it is one for it.
        table = probe_table(job, files, as_table)
        roles, width = named_roles(table.names, as_ratings), len(table.names)
        if {"user", "item"} <= roles:
            chunks = (
                (Ratings if "rating" in roles else Pairs)
                .stream(job, files, as_ratings)
                .unnumbered()
            )
        elif table.is_sparse or 2 * Kinds(job, table)(range(width)).count("number") >= width:
            chunks = open_table(job, files, as_table, {Dense, Sparse}).unnumbered()
        else:
            return
        for _ in chunks:
            pass
