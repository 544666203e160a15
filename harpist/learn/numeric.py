"""A table for a learner that has no target and takes only numbers, such as k-means or PCA."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from harpist.io.data.columns import NumberedColumns
from harpist.io.data.frame import Coded
from harpist.io.data.matching import are_nameless
from harpist.io.options import TableOptions
from harpist.io.storage.file import File
from harpist.learn.encoder.fitting import numeric_encoder
from harpist.learn.encoder.reading import RowReader, kept_name
from harpist.learn.roles import ColumnOptions, Roles
from harpist.runtime.inputs.chunks import Chunks
from harpist.runtime.inputs.raw_table import RawTable
from harpist.runtime.job.job import Job

if TYPE_CHECKING:
    from harpist.kernels.statistics import ColumnSummary

__all__ = ["NumericTable"]

_UNEVEN = 5  # Units decide distances once one column's deviation is so many times another's.
_SERIES = 16  # So many columns that differ only in a number, as pixels do, have one unit.
_FEW_VALUES = 50  # In the first rows of a column of categories that is read to describe groups.


class NumericTable:
    """A table whose features are its columns of numbers. All workers call each method together.

    Args:
        job: The running job.
        table: The table.
        options: What the user said about the roles of its columns.

    Attributes:
        roles: The roles of its columns.
        encoder: After `fit`, what a model needs to read new rows.
        deviations: After `fit`, each column's standard deviation, or 0 if it is constant.
    """

    _bytes_per_worker = 1 << 26  # It is streamed.

    def __init__(self, job: Job, table: RawTable, options: ColumnOptions) -> None:
        self._job, self._table, self.roles = job, table, Roles(table, options)
        self._places = {name: place for place, name in enumerate(table.columns)}
        self._described: list[str] = []

    @classmethod
    def read(cls, job: Job, files: list[File], options: ColumnOptions) -> NumericTable:
        """Open an input. Harpist calls this for a parameter of this type.

        Args:
            job: The running job.
            files: The input's files.
            options: The user's options.

        Returns:
            The table.
        """
        return cls(job, RawTable(job, files, TableOptions.like(options)), options)

    def chunks(self, labelled: bool = False) -> Chunks[Any]:
        """Open the features.

        Args:
            labelled: Whether to read the ids too, and the `codes` that `texts` takes.

        Returns:
            `Dense` or `Sparse` chunks.
        """
        roles, table, places = self.roles, self._table, self._places
        unused = roles.unused_categories if labelled else ()
        self._described = [n for n in unused if len({*table.sample(places[n])}) <= _FEW_VALUES]
        texts = [*roles.kept, *self._described] if labelled else []
        id_column = places[roles.id] if labelled and roles.id else None
        self._reader = RowReader(table, places, roles.having("number"), texts, id_column)
        return self._reader.chunks

    def texts(self, codes: np.ndarray) -> tuple[dict[str, Coded], dict[str, Coded]]:
        """Spell the other columns of this worker's rows, once all are read.

        Args:
            codes: The `codes` of its `labelled` chunks, one below the other.

        Returns:
            The columns of `--keep-columns`, and the columns that hold a few categories.
        """
        reader = self._reader
        found = {
            n: Coded(it.texts(), codes[:, reader.code_columns[n]]) for n, it in reader.names.items()
        }
        return {kept_name(n): found[n] for n in self.roles.kept}, {
            n: found[n] for n in self._described
        }

    def fit(self, summary: ColumnSummary) -> dict[str, object]:
        """Make the encoder, and tell the user the roles.

        Args:
            summary: That of all workers' chunks.

        Returns:
            What the learner must return with its model: the encoder's files, and `roles`.
        """
        job, table, names = self._job, self._table, self._reader.chunks.columns
        self.encoder, self.deviations = numeric_encoder(job, table, self.roles, summary, len(names))
        if table.is_sparse and not isinstance(names, NumberedColumns):
            indices = [int(name.removeprefix("column_")) - 1 for name in names]
            self.encoder = replace(
                self.encoder, numbers=replace(self.encoder.numbers, indices=indices)
            )
        return {**self.roles.told(job), **self.encoder.files()}

    @property
    def is_named(self) -> bool:
        """Whether the columns have names of their own, unlike arrays, vectors and pixels."""
        names = self.roles.having("number")
        elements = sum(map(len, self._table.vectors.values()))
        if self._table.is_sparse or elements >= len(names):
            return False
        if are_nameless(names) and (self._table.format != "csv" or len(names) >= _SERIES):
            return False
        stems = Counter(re.sub(r"\d+", "", name) for name in names)
        return max(stems.values()) < max(_SERIES, 0.9 * len(names))

    def dominant(self) -> str | None:
        """Look for a column whose units make it outweigh the others, after `fit`.

        Returns:
            The name of the column that varies most, if the table `is_named` and that is so.
        """
        varied = self.deviations[self.deviations > 0]
        if not (self.is_named and len(varied) and varied.max() > _UNEVEN * varied.min()):
            return None
        return self.encoder.numbers.names[int(self.deviations.argmax())]
