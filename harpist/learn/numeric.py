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

# Units decide distances once one column's deviation is so many times another's, or once it has
# such a share of all variance.
_UNEVEN, _NEARLY_ALL = 5, 0.9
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
        """After `fit`, whether the columns have own names, unlike arrays, vectors and pixels."""
        return 10 * self._in_series().sum() < 9 * len(self.deviations) or bool(self.dominant())

    def dominant(self) -> str | None:
        """Look for a column whose units make it outweigh the others, after `fit`.

        Columns of 0 and 1 have no units, and a series such as pixels has one for all.

        Returns:
            The name of the column that varies most, if that is so.
        """
        is_serial = self._in_series()
        if is_serial.all():
            return None
        deviations = np.where(self._are_flags(), 0, self.deviations)
        widest = int(deviations.argmax())
        others = np.append(deviations[~is_serial], deviations[is_serial].max(initial=0))
        others = others[others > 0]
        if len(others) < 2 or (is_serial[widest] and is_serial.mean() >= _NEARLY_ALL):
            return None
        is_uneven = others.max() > _UNEVEN * others.min()
        is_all = deviations[widest] ** 2 > _NEARLY_ALL * (deviations**2).sum()
        return self.encoder.numbers.names[widest] if is_uneven or is_all else None

    def scales(self) -> np.ndarray:
        """Give what to divide each column by, so that units decide nothing, after `fit`.

        Returns:
            Its standard deviation. A column of 0 and 1 gets 0.5, or a rare flag would outweigh all.
        """
        return np.where(self._are_flags(), 0.5, np.where(self.deviations > 0, self.deviations, 1))

    def _are_flags(self) -> np.ndarray:
        """Mark the columns that hold only 0 and 1, by their range, mean and deviation."""
        if (ranges := self.encoder.numbers.ranges) is None:
            return np.zeros(len(self.deviations), bool)
        low, high, mean = ranges
        return (low == 0) & (high == 1) & (self.deviations**2 > 0.8 * mean * (1 - mean))

    def _in_series(self) -> np.ndarray:
        """Mark the columns of an array, a vector or a result, and many that differ by a number."""
        names, table = self.roles.having("number"), self._table
        if table.is_sparse or (are_nameless(names) and table.format != "csv"):
            return np.ones(len(self.deviations), bool)
        elements = {
            table.columns[column] for columns in table.vectors.values() for column in columns
        }
        if table.kept_before is not None:
            elements = {*names} - {*table.kept_before}
        stems = [re.sub(r"\d+", "", name) for name in names]
        counts = Counter(stems)
        return np.array(
            [n in elements or counts[s] >= _SERIES for n, s in zip(names, stems, strict=True)]
        )
