"""An input of ratings: who gave what to which item."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from harpist.errors import printable
from harpist.io.data.rows import Dense, Rows
from harpist.io.options import RatingOptions
from harpist.io.storage.file import File
from harpist.runtime.inputs.chunks import Chunks
from harpist.runtime.job.job import Job

if TYPE_CHECKING:
    from harpist.io.data.names import Names


@dataclass(frozen=True)
class Ratings:
    """`users` and `items` are codes in `user_names` and `item_names`, which all chunks share."""

    users: np.ndarray
    items: np.ndarray
    values: np.ndarray
    row_ids: np.ndarray
    user_names: Names
    item_names: Names

    _needs_values: ClassVar[bool] = True
    _bytes_per_worker: ClassVar[int] = 1 << 21  # Even streamed, they are gone over many times.

    def __len__(self) -> int:
        return len(self.users)

    @classmethod
    def read(cls, job: Job, files: list[File], options: RatingOptions) -> Self:
        return cls.stream(job, files, options).whole()

    @classmethod
    def stream(cls, job: Job, files: list[File], options: RatingOptions) -> Chunks[Self]:
        return _RatingChunks(job, files, options, cls)  # type: ignore[return-value]


class Pairs(Ratings):
    """Like `Ratings`, but a value may be NaN, and all are if the files have none."""

    _needs_values = False


class _RatingChunks(Chunks[Ratings]):
    def __init__(
        self, job: Job, files: list[File], options: RatingOptions, kind: type[Ratings]
    ) -> None:
        from harpist.io.data.names import Names
        from harpist.io.formats.tables import ratings  # These import kernels; a launcher must not.
        from harpist.runtime.inputs.table_chunks import DenseChunks
        from harpist.runtime.inputs.tables import announce, probe_table

        table = announce(job, probe_table(job, files, options, ratings.probe))
        selection = ratings.select(table, options, kind._needs_values)
        self._columns = [table.names[column] for column in (*selection.texts, *selection.numbers)]
        roles = zip(("Users", "items", "ratings"), self._columns, strict=False)
        job.note(", ".join(f"{role} are in '{printable(name)}'" for role, name in roles) + ".")
        self._kind, self._names = kind, (Names(), Names())
        self._rows = DenseChunks(job, table, selection, Dense, self._names)

    @property
    def columns(self) -> Sequence[str]:
        return self._columns

    def __iter__(self) -> Iterator[Ratings]:
        return map(self._ratings, self._rows)

    def unnumbered(self) -> Iterator[Ratings]:
        return map(self._ratings, self._rows.unnumbered())

    def whole(self) -> Ratings:
        return self._ratings(self._rows.whole())

    def _ratings(self, rows: Rows) -> Ratings:
        assert rows.codes is not None
        values = rows.values[:, 0] if rows.values.shape[1] else np.full(len(rows), np.nan)
        return self._kind(rows.codes[:, 0], rows.codes[:, 1], values, rows.row_ids, *self._names)
